package flightd.spark;

import com.google.gson.JsonObject;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.locks.LockSupport;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.PutResult;
import org.apache.arrow.flight.grpc.StatusUtils;

/** One DoPut of an encoder's batches, which becomes a stage. */
final class Upload implements FlightClient.PutListener {
  private static final long WAIT_NANOS = 200_000;

  private final Node node;
  private final Encoder encoder;
  private final FlightClient.ClientStreamListener stream;
  private final CompletableFuture<String> ended = new CompletableFuture<>();
  private volatile String stage;

  Upload(Connection connection, JsonObject request, Encoder encoder) {
    this.encoder = encoder;
    node = connection.liveNode();
    FlightDescriptor descriptor = FlightDescriptor.command(Json.bytes(Json.with(request, "commit", "stage")));
    stream = node.client().startPut(descriptor, encoder.batch(), encoder.dictionaries(), this, node.options(0));
  }

  /** Sends the rows that the encoder has. */
  void send() {
    // Arrow would spin on a core meanwhile.
    while (!stream.isReady() && !ended.isDone() && !Thread.currentThread().isInterrupted()) {
      LockSupport.parkNanos(WAIT_NANOS);
    }
    if (ended.isDone()) {
      getResult();
    }
    encoder.batch();
    stream.putNext();
  }

  /** Ends the stream, and returns the stage. */
  String finish() {
    stream.completed();
    getResult();
    return ended.join();
  }

  void cancel() {
    stream.error(new IllegalStateException("the task has failed"));
  }

  @Override
  public void onNext(PutResult result) {
    byte[] body = new byte[(int) result.getApplicationMetadata().readableBytes()];
    result.getApplicationMetadata().readBytes(body);
    stage = Json.text(Json.parse(body), "stage");
  }

  @Override
  public void onError(Throwable error) {
    ended.completeExceptionally(error);
  }

  @Override
  public void onCompleted() {
    ended.complete(stage);
  }

  @Override
  public boolean isCancelled() {
    return ended.isDone();
  }

  @Override
  public void getResult() {
    try {
      ended.join();
    } catch (CompletionException e) {
      throw node.failed(StatusUtils.fromThrowable(e.getCause()));
    }
  }
}
