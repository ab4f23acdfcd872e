package flightd.spark;

import com.google.flatbuffers.Table;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.WireFormat;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.Marshaller;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Set;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.Type;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;

/**
 * Arrow's Java refuses any schema that has a decimal of 32 or 64 bits, so each schema that arrives is changed in place.
 * In a stream, such a column becomes a binary of the same width. In a description, it becomes a decimal of 128 bits
 * that has its real width hidden in its precision.
 */
final class NarrowDecimals implements ClientInterceptor {
  private static final int WIDE = 128;
  private static final int HIDDEN = 1000;

  /** The type that was sent. */
  static ArrowType.Decimal real(ArrowType type) {
    ArrowType.Decimal seen = (ArrowType.Decimal) type;
    int precision = seen.getPrecision();
    return precision < HIDDEN ? seen : new ArrowType.Decimal(precision % HIDDEN, seen.getScale(), precision / HIDDEN);
  }

  /** The field that was sent. */
  static Field real(Field field) {
    ArrowType type = field.getType() instanceof ArrowType.Decimal ? real(field.getType()) : field.getType();
    return new Field(field.getName(), new FieldType(field.isNullable(), type, field.getDictionary(), field.getMetadata()),
        field.getChildren().stream().map(NarrowDecimals::real).toList());
  }

  @Override
  public <Q, R> ClientCall<Q, R> interceptCall(MethodDescriptor<Q, R> method, CallOptions options, Channel next) {
    if (!Set.of("DoGet", "GetSchema", "GetFlightInfo").contains(method.getBareMethodName())) {
      return next.newCall(method, options);
    }
    Marshaller<R> inner = method.getResponseMarshaller();
    Marshaller<R> disguising = new Marshaller<>() {
      private boolean started;

      @Override
      public InputStream stream(R value) {
        return inner.stream(value);
      }

      @Override
      public R parse(InputStream message) {
        boolean first = !started;
        started = true;
        return inner.parse(first ? disguised(message, method.getBareMethodName().equals("DoGet")) : message);
      }
    };
    return next.newCall(method.toBuilder(method.getRequestMarshaller(), disguising).build(), options);
  }

  /** A stream has its schema in field 2. Other replies have it in field 1, after a prefix of 8 bytes. */
  private static InputStream disguised(InputStream message, boolean stream) {
    try {
      byte[] bytes = message.readAllBytes();
      CodedInputStream fields = CodedInputStream.newInstance(bytes);
      for (int tag = fields.readTag(); tag != 0; tag = fields.readTag()) {
        if (WireFormat.getTagFieldNumber(tag) == (stream ? 2 : 1)) {
          fields.readRawVarint32();
          ByteBuffer header = ByteBuffer.wrap(bytes).position(fields.getTotalBytesRead() + (stream ? 0 : 8));
          Raw schema = (Raw) Message.getRootAsMessage(header).header(new Raw());
          schema.disguiseFields(Raw.SCHEMA_FIELDS, stream);
          break;
        }
        fields.skipField(tag);
      }
      return new ByteArrayInputStream(bytes);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** A table of Arrow's Schema.fbs, whose generated classes cannot change one. The constants are slots of its fields. */
  private static final class Raw extends Table {
    private static final int SCHEMA_FIELDS = 6;
    private static final int FIELD_TYPE_ID = 8;
    private static final int FIELD_TYPE = 10;
    private static final int FIELD_CHILDREN = 14;
    /** A fixed-size binary has its width in the same slot. */
    private static final int DECIMAL_PRECISION = 4;
    private static final int DECIMAL_BITS = 8;

    void disguiseFields(int slot, boolean asBinary) {
      for (int i = 0; __offset(slot) != 0 && i < __vector_len(__offset(slot)); i++) {
        Raw field = new Raw();
        field.__reset(__indirect(__vector(__offset(slot)) + Integer.BYTES * i), bb);
        field.disguiseType(asBinary);
        field.disguiseFields(FIELD_CHILDREN, asBinary);
      }
    }

    private void disguiseType(boolean asBinary) {
      if (bb.get(place(FIELD_TYPE_ID)) != Type.Decimal) {
        return;
      }
      Raw decimal = (Raw) __union(new Raw(), place(FIELD_TYPE));
      int bits = decimal.__offset(DECIMAL_BITS) == 0 ? WIDE : bb.getInt(decimal.place(DECIMAL_BITS));
      int precision = decimal.place(DECIMAL_PRECISION);
      if (bits < WIDE && asBinary) {
        bb.put(place(FIELD_TYPE_ID), Type.FixedSizeBinary).putInt(precision, bits / Byte.SIZE);
      } else if (bits < WIDE) {
        bb.putInt(precision, bb.getInt(precision) + HIDDEN * bits).putInt(decimal.place(DECIMAL_BITS), WIDE);
      }
    }

    private int place(int slot) {
      return bb_pos + __offset(slot);
    }
  }
}
