package flightd.spark;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.List;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.util.Float16;
import org.apache.arrow.vector.BaseFixedWidthVector;
import org.apache.arrow.vector.BaseVariableWidthViewVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.dictionary.DictionaryProvider;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * A column of one batch, as Spark reads it. It is valid until its stream moves on.
 *
 * <p>It reads Arrow's buffers by address, which the server has validated: Arrow's accessors would check each element.
 * One class serves every type so that Spark's calls stay monomorphic, and are inlined.
 */
final class Column extends ColumnVector {
  private static final int VIEW = 16;
  /** A view holds a value of up to this many bytes itself. */
  private static final int INLINE = 12;

  private final Field field;
  private final int nulls;
  private final long validity;
  /** The values; or the offsets, if {@code width} is an offset's; or the views. */
  private long data;
  private int width;
  private boolean signed = true;
  private boolean floating;
  private long scale = 1;
  /** The length of each list or binary, if that is fixed. */
  private int fixed = -1;
  private long bytes;
  private List<ArrowBuf> pointed;
  private Column[] children;
  /** The dictionary, if {@code data} has indices into one. */
  private Column values;
  /** The bit of the first row in a bitmap. */
  private int first;

  Column(FieldVector vector, DataType wanted, DictionaryProvider dictionaries, int skip) {
    super(wanted);
    field = vector.getField();
    nulls = vector.getNullCount();
    List<ArrowBuf> buffers = vector.getFieldBuffers();
    validity = nulls == 0 || buffers.isEmpty() ? 0 : buffers.get(0).memoryAddress();
    data = buffers.size() < 2 ? 0 : buffers.get(1).memoryAddress();
    width = vector instanceof BaseFixedWidthVector flat ? flat.getTypeWidth() : Integer.BYTES;
    ArrowType type = field.getType();
    switch (type.getTypeID()) {
      case Int -> signed = ((ArrowType.Int) type).getIsSigned();
      case FloatingPoint -> floating = true;
      case Date, Timestamp, Duration -> scale = Types.scale(type) == 1 ? 1 : -Types.scale(type);
      case LargeUtf8, LargeBinary, LargeList -> width = Long.BYTES;
      case FixedSizeList -> fixed = ((ArrowType.FixedSizeList) type).getListSize();
      case FixedSizeBinary -> fixed = width;
      case Utf8View, BinaryView -> pointed = ((BaseVariableWidthViewVector) vector).getDataBuffers();
      default -> { }
    }
    bytes = buffers.size() < 3 ? data : buffers.get(2).memoryAddress();
    first = skip;
    data += type instanceof ArrowType.Bool ? 0 : (long) skip * (pointed == null ? width : VIEW);
    if (field.getDictionary() == null) {
      children = childrenOf(vector.getChildrenFromFields(), Types.plain(wanted), dictionaries, skip);
    } else {
      values = new Column(dictionaries.lookup(field.getDictionary().getId()).getVector(), wanted, dictionaries, 0);
    }
  }

  /** The columns of a struct or a batch that {@code wanted} names, without their first {@code skip} rows. */
  static Column[] of(List<FieldVector> vectors, StructType wanted, DictionaryProvider dictionaries, int skip) {
    List<String> names = vectors.stream().map(FieldVector::getName).toList();
    return Arrays.stream(wanted.fields())
        .map(field -> new Column(vectors.get(names.indexOf(field.name())), field.dataType(), dictionaries, skip))
        .toArray(Column[]::new);
  }

  private static Column[] childrenOf(List<FieldVector> vectors, DataType wanted, DictionaryProvider dictionaries, int skip) {
    if (wanted instanceof ArrayType list) {
      return new Column[] {new Column(vectors.get(0), list.elementType(), dictionaries, 0)};
    }
    if (wanted instanceof MapType map) {
      List<FieldVector> entries = vectors.get(0).getChildrenFromFields();
      return new Column[] {
        new Column(entries.get(0), map.keyType(), dictionaries, 0),
        new Column(entries.get(1), map.valueType(), dictionaries, 0),
      };
    }
    if (wanted.equals(Line.VARIANT)) {
      return of(vectors, StructType.fromDDL("value binary, metadata binary"), dictionaries, skip);
    }
    return wanted instanceof StructType struct ? of(vectors, struct, dictionaries, skip) : null;
  }

  @Override
  public void close() {}

  @Override
  public boolean hasNull() {
    return nulls > 0 || values != null && values.hasNull();
  }

  @Override
  public int numNulls() {
    return nulls;
  }

  @Override
  public boolean isNullAt(int row) {
    return nulls > 0 && (validity == 0 || !bit(validity, row)) || values != null && values.isNullAt(index(row));
  }

  @Override
  public boolean getBoolean(int row) {
    return values == null ? bit(data, row) : !isNullAt(row) && values.getBoolean(index(row));
  }

  @Override
  public byte getByte(int row) {
    long value = getLong(row);
    return (byte) fitting(value, (byte) value);
  }

  @Override
  public short getShort(int row) {
    long value = getLong(row);
    return (short) fitting(value, (short) value);
  }

  @Override
  public int getInt(int row) {
    long value = getLong(row);
    return (int) fitting(value, (int) value);
  }

  @Override
  public long getLong(int row) {
    // Spark copies a list's elements without asking which are null, and those may hold anything.
    if (isNullAt(row)) {
      return 0;
    }
    if (values != null) {
      return values.getLong(index(row));
    }
    return scale == 1 ? integer(row) : Types.scaled(integer(row), scale, field);
  }

  @Override
  public float getFloat(int row) {
    return floating && width == Float.BYTES ? Platform.getFloat(null, data + 4L * row) : (float) getDouble(row);
  }

  @Override
  public double getDouble(int row) {
    if (values != null) {
      return isNullAt(row) ? 0 : values.getDouble(index(row));
    }
    if (!floating) {
      long value = getLong(row);
      return fitting(value, value == Long.MAX_VALUE ? 0 : (long) (double) value);
    }
    return switch (width) {
      case Double.BYTES -> Platform.getDouble(null, data + 8L * row);
      case Float.BYTES -> Platform.getFloat(null, data + 4L * row);
      default -> Float16.toFloat(Platform.getShort(null, data + 2L * row));
    };
  }

  @Override
  public Decimal getDecimal(int row, int precision, int digits) {
    if (isNullAt(row)) {
      return null;
    }
    if (values != null) {
      return values.getDecimal(index(row), precision, digits);
    }
    if (precision <= Decimal.MAX_LONG_DIGITS()) {
      return Decimal.createUnsafe(integer(row), precision, digits);
    }
    byte[] bigEndian = new byte[width];
    for (int i = 0; i < width; i++) {
      bigEndian[width - 1 - i] = Platform.getByte(null, data + (long) width * row + i);
    }
    BigInteger unscaled = signed ? new BigInteger(bigEndian) : new BigInteger(1, bigEndian);
    return Decimal.apply(new BigDecimal(unscaled, digits), precision, digits);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    if (isNullAt(row)) {
      return null;
    }
    if (values != null) {
      return values.getUTF8String(index(row));
    }
    if (pointed == null) {
      return UTF8String.fromAddress(null, bytes + offset(row), length(row));
    }
    // A view is a length, and then the value, or else a prefix, a buffer's number and an offset.
    long view = data + (long) VIEW * row;
    int length = Platform.getInt(null, view);
    long address = length <= INLINE
        ? view + 4 : pointed.get(Platform.getInt(null, view + 8)).memoryAddress() + Platform.getInt(null, view + 12);
    return UTF8String.fromAddress(null, address, length);
  }

  @Override
  public byte[] getBinary(int row) {
    return isNullAt(row) ? null : getUTF8String(row).getBytes();
  }

  @Override
  public ColumnarArray getArray(int row) {
    if (isNullAt(row)) {
      return null;
    }
    return values == null ? new ColumnarArray(children[0], (int) offset(row), length(row)) : values.getArray(index(row));
  }

  @Override
  public ColumnarMap getMap(int row) {
    if (isNullAt(row)) {
      return null;
    }
    return values == null
        ? new ColumnarMap(children[0], children[1], (int) offset(row), length(row)) : values.getMap(index(row));
  }

  @Override
  public ColumnVector getChild(int ordinal) {
    return values == null ? children[ordinal] : new Column(this, values.getChild(ordinal));
  }

  /** A field of a dictionary's structs, which has the indices of {@code parent}. */
  private Column(Column parent, ColumnVector child) {
    super(child.dataType());
    field = parent.field;
    nulls = parent.nulls;
    validity = parent.validity;
    data = parent.data;
    width = parent.width;
    signed = parent.signed;
    values = (Column) child;
  }

  /** The low 64 bits, at most, of a value. */
  private long integer(int row) {
    long address = data + (long) width * row;
    return switch (width) {
      case Byte.BYTES -> signed ? Platform.getByte(null, address) : Platform.getByte(null, address) & 0xFFL;
      case Short.BYTES -> signed ? Platform.getShort(null, address) : Platform.getShort(null, address) & 0xFFFFL;
      case Integer.BYTES -> signed ? Platform.getInt(null, address) : Platform.getInt(null, address) & 0xFFFFFFFFL;
      default -> Platform.getLong(null, address);
    };
  }

  /** The row must not be null. */
  private int index(int row) {
    return (int) integer(row);
  }

  private long offset(int row) {
    return fixed >= 0 ? (long) fixed * (first + row) : integer(row);
  }

  private int length(int row) {
    return (int) (offset(row + 1) - offset(row));
  }

  private long fitting(long value, long narrowed) {
    if (value != narrowed) {
      throw Failure.invalid("%s has the value %d, which does not fit %s", field, value, dataType().simpleString());
    }
    return value;
  }

  private boolean bit(long bitmap, int row) {
    return (Platform.getByte(null, bitmap + (first + row >> 3)) >> (first + row & 7) & 1) != 0;
  }
}
