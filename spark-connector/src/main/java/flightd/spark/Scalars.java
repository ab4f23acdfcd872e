package flightd.spark;

import java.math.BigInteger;
import java.util.function.IntConsumer;
import org.apache.arrow.memory.util.Float16;
import org.apache.arrow.vector.BaseFixedWidthVector;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.FixedSizeBinaryVector;
import org.apache.arrow.vector.VariableWidthFieldVector;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.unsafe.Platform;

/** Writes Spark's values that are not nested into vectors of any type that reads as theirs. One that does not fit fails. */
final class Scalars {
  private Scalars() {}

  /** {@code grown} is told the length of each string and binary. */
  static Encoder.Setter setter(FieldVector vector, DataType type, IntConsumer grown) {
    Field field = vector.getField();
    if (type.equals(DataTypes.StringType) || type.equals(DataTypes.BinaryType)) {
      boolean text = type.equals(DataTypes.StringType);
      return (from, ordinal, index) -> {
        byte[] bytes = text ? from.getUTF8String(ordinal).getBytes() : from.getBinary(ordinal);
        grown.accept(bytes.length);
        if (vector instanceof VariableWidthFieldVector variable) {
          variable.setSafe(index, bytes);
        } else if (vector instanceof FixedSizeBinaryVector fixed && fixed.getByteWidth() == bytes.length) {
          fixed.setSafe(index, bytes);
        } else {
          throw Failure.invalid("%s cannot hold %d bytes", field, bytes.length);
        }
      };
    }
    if (vector instanceof BitVector bits) {
      return (from, ordinal, index) -> bits.setSafe(index, from.getBoolean(ordinal) ? 1 : 0);
    }
    if (!(vector instanceof BaseFixedWidthVector flat)) {
      return (from, ordinal, index) -> { }; // the type of nulls
    }
    if (type instanceof DecimalType decimal) {
      return decimals(flat, decimal);
    }
    int width = flat.getTypeWidth();
    if (type.equals(DataTypes.DoubleType)) {
      return (from, ordinal, index) -> Platform.putDouble(null, slot(flat, index, width), from.getDouble(ordinal));
    }
    if (type.equals(DataTypes.FloatType)) {
      return width == Float.BYTES
          ? (from, ordinal, index) -> Platform.putFloat(null, slot(flat, index, width), from.getFloat(ordinal))
          : (from, ordinal, index) -> Platform.putShort(null, slot(flat, index, width), half(from.getFloat(ordinal), field));
    }
    return integers(flat, type.defaultSize());
  }

  /** Also dates, times and intervals, which Spark holds as integers of {@code size} bytes. */
  private static Encoder.Setter integers(BaseFixedWidthVector vector, int size) {
    Field field = vector.getField();
    int width = vector.getTypeWidth();
    long scale = field.getType() instanceof ArrowType.Int ? 1 : Types.scale(field.getType());
    boolean unsigned = field.getType() instanceof ArrowType.Int integer && !integer.getIsSigned();
    return (from, ordinal, index) -> {
      long given = integer(from, ordinal, size);
      if (unsigned && given >>> (Byte.SIZE * width) != 0) {
        throw Failure.invalid("%s cannot hold %d", field, given);
      }
      long value = scale == 1 ? given : Types.scaled(given, scale, field);
      long address = slot(vector, index, width);
      switch (width) {
        case Byte.BYTES -> Platform.putByte(null, address, (byte) value);
        case Short.BYTES -> Platform.putShort(null, address, (short) value);
        case Integer.BYTES -> Platform.putInt(null, address, (int) value);
        default -> Platform.putLong(null, address, value);
      }
    };
  }

  /** Arrow's Java has no decimals of 32 and 64 bits, so those fill only the start of a wider vector. */
  private static Encoder.Setter decimals(BaseFixedWidthVector vector, DecimalType type) {
    Field field = vector.getField();
    int width = field.getType() instanceof ArrowType.Decimal stored ? stored.getBitWidth() / Byte.SIZE : Long.BYTES;
    boolean unsigned = field.getType() instanceof ArrowType.Int;
    return (from, ordinal, index) -> {
      BigInteger value = from.getDecimal(ordinal, type.precision(), type.scale())
          .toJavaBigDecimal().setScale(type.scale()).unscaledValue();
      if (unsigned && (value.signum() < 0 || value.bitLength() > Long.SIZE)) {
        throw Failure.invalid("%s cannot hold %d", field, value);
      }
      byte[] bigEndian = value.toByteArray();
      byte sign = (byte) (value.signum() >> 1);
      long address = slot(vector, index, width);
      for (int i = 0; i < width; i++) {
        Platform.putByte(null, address + i, i < bigEndian.length ? bigEndian[bigEndian.length - 1 - i] : sign);
      }
    };
  }

  private static long integer(SpecializedGetters from, int ordinal, int size) {
    return switch (size) {
      case Byte.BYTES -> from.getByte(ordinal);
      case Short.BYTES -> from.getShort(ordinal);
      case Integer.BYTES -> from.getInt(ordinal);
      default -> from.getLong(ordinal);
    };
  }

  private static short half(float value, Field field) {
    short half = Float16.toFloat16(value);
    if (Float.isFinite(value) && Float.isInfinite(Float16.toFloat(half))) {
      throw Failure.invalid("%s cannot hold %s", field, value);
    }
    return half;
  }

  /** Marks a value as present, and returns its address. */
  private static long slot(BaseFixedWidthVector vector, int index, int width) {
    vector.setIndexDefined(index);
    return vector.getDataBufferAddress() + (long) width * index;
  }
}
