import it.unimi.dsi.webgraph.ArrayListMutableGraph;
import it.unimi.dsi.webgraph.ImmutableGraph;
import it.unimi.dsi.webgraph.algo.HyperBall;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Runs HyperBall until nothing changes, and prints its seconds and its estimate of pairs.
 *
 * <p>Arguments: a file of little-endian int32 (source, target) pairs, sorted and distinct; the
 * number of nodes; lg_k; threads. The graph is held uncompressed, with its transpose for systolic
 * rounds, and building it is not timed.
 */
public final class Peer {
  public static void main(String[] args) throws IOException {
    IntBuffer arcs =
        ByteBuffer.wrap(Files.readAllBytes(Path.of(args[0])))
            .order(ByteOrder.LITTLE_ENDIAN)
            .asIntBuffer();
    int nodes = Integer.parseInt(args[1]);
    int lgK = Integer.parseInt(args[2]);
    int threads = Integer.parseInt(args[3]);

    ArrayListMutableGraph forward = new ArrayListMutableGraph(nodes);
    ArrayListMutableGraph backward = new ArrayListMutableGraph(nodes);
    while (arcs.hasRemaining()) {
      int source = arcs.get();
      int target = arcs.get();
      forward.addArc(source, target);
      backward.addArc(target, source);
    }
    ImmutableGraph graph = forward.immutableView();
    ImmutableGraph transpose = backward.immutableView();

    System.gc();
    long start = System.nanoTime();
    // Successors in the transpose give distances to a node, with both kinds of sum.
    try (HyperBall ball =
        new HyperBall(transpose, graph, lgK, null, threads, 0, 0, false, true, true, null, 0)) {
      ball.run(Long.MAX_VALUE, -1);
      double pairs = ball.neighbourhoodFunction.topDouble();
      System.out.println((System.nanoTime() - start) / 1e9 + " " + pairs);
    }
  }
}
