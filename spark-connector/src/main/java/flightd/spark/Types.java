package flightd.spark;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.CharType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DayTimeIntervalType;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.UserDefinedType;
import org.apache.spark.sql.types.VarcharType;

/** Arrow's types as Spark's and back, as in the Python source. A type that Spark lacks has a wider one stand in. */
final class Types {
  /** Spark's integers, from 8 to 64 bits. */
  static final List<DataType> INTEGERS =
      List.of(DataTypes.ByteType, DataTypes.ShortType, DataTypes.IntegerType, DataTypes.LongType);
  static final Set<DataType> FLOATS = Set.of(DataTypes.FloatType, DataTypes.DoubleType);

  private static final Map<DataType, ArrowType> SIMPLE = Map.of(
      DataTypes.NullType, ArrowType.Null.INSTANCE,
      DataTypes.BooleanType, ArrowType.Bool.INSTANCE,
      DataTypes.FloatType, new ArrowType.FloatingPoint(FloatingPointPrecision.SINGLE),
      DataTypes.DoubleType, new ArrowType.FloatingPoint(FloatingPointPrecision.DOUBLE),
      DataTypes.BinaryType, ArrowType.Binary.INSTANCE,
      DataTypes.DateType, new ArrowType.Date(DateUnit.DAY),
      DataTypes.TimestampType, new ArrowType.Timestamp(TimeUnit.MICROSECOND, "UTC"),
      DataTypes.TimestampNTZType, new ArrowType.Timestamp(TimeUnit.MICROSECOND, null));
  /** How PySpark marks a struct that is a variant. */
  private static final Map<String, String> VARIANT = Map.of("variant", "true");

  private Types() {}

  /** All columns may hold nulls, as with Spark's own file sources. */
  static StructType toSpark(List<Field> fields) {
    return DataTypes.createStructType(
        fields.stream().map(field -> DataTypes.createStructField(field.getName(), toSpark(field), true)).toList());
  }

  static DataType toSpark(Field field) {
    ArrowType type = field.getType();
    List<Field> children = field.getChildren();
    return switch (type.getTypeID()) {
      case Null -> DataTypes.NullType;
      case Bool -> DataTypes.BooleanType;
      case Int -> integer((ArrowType.Int) type);
      case FloatingPoint -> type.equals(SIMPLE.get(DataTypes.DoubleType)) ? DataTypes.DoubleType : DataTypes.FloatType;
      case Decimal -> decimal(field, NarrowDecimals.real(type));
      case Utf8, LargeUtf8, Utf8View -> DataTypes.StringType;
      case Binary, LargeBinary, BinaryView, FixedSizeBinary -> DataTypes.BinaryType;
      case Date -> DataTypes.DateType;
      case Timestamp -> hasZone(type) ? DataTypes.TimestampType : DataTypes.TimestampNTZType;
      case Duration -> DataTypes.createDayTimeIntervalType();
      case List, LargeList, FixedSizeList -> DataTypes.createArrayType(toSpark(children.get(0)));
      case Map -> DataTypes.createMapType(
          toSpark(children.get(0).getChildren().get(0)), toSpark(children.get(0).getChildren().get(1)));
      case Struct -> Line.VARIANT != null && children.stream().anyMatch(child -> child.getMetadata().equals(VARIANT))
          ? Line.VARIANT : toSpark(children);
      default -> throw lacking(field);
    };
  }

  static Schema toArrow(StructType schema) {
    return new Schema(Arrays.stream(schema.fields()).map(f -> toArrow(f.name(), f.dataType(), true)).toList());
  }

  /** A type without what is only Spark's: classes of users, and the lengths and collations of strings. */
  static DataType plain(DataType type) {
    if (type instanceof UserDefinedType<?> own) {
      return plain(own.sqlType());
    }
    boolean text = type instanceof StringType || type instanceof CharType || type instanceof VarcharType;
    return text ? DataTypes.StringType : type;
  }

  /** Whether a type is or holds strings that Spark compares otherwise than by their bytes. */
  static boolean isCollated(DataType type) {
    return type instanceof ArrayType list
        ? isCollated(list.elementType()) : type instanceof StringType && type.typeName().contains("collate");
  }

  /** Whether a column can be read as a type that a user's schema gives it. Integers are checked as they are read. */
  static boolean canRead(DataType stored, DataType given) {
    DataType wanted = plain(given);
    if (stored instanceof ArrayType from && wanted instanceof ArrayType to) {
      return canRead(from.elementType(), to.elementType());
    }
    if (stored instanceof MapType from && wanted instanceof MapType to) {
      return canRead(from.keyType(), to.keyType()) && canRead(from.valueType(), to.valueType());
    }
    if (stored instanceof StructType from && wanted instanceof StructType to) {
      return Arrays.stream(to.fields()).allMatch(field -> Arrays.asList(from.fieldNames()).contains(field.name())
          && canRead(from.apply(field.name()).dataType(), field.dataType()));
    }
    return stored.equals(wanted)
        || INTEGERS.contains(stored) && (INTEGERS.contains(wanted) || wanted.equals(DataTypes.DoubleType))
        || FLOATS.contains(stored) && FLOATS.contains(wanted);
  }

  /** How many of a type's units make one of Spark's, which are days and microseconds; or, if negative, the reverse. */
  static long scale(ArrowType type) {
    if (type instanceof ArrowType.Date date) {
      return date.getUnit() == DateUnit.DAY ? 1 : 86_400_000;
    }
    return switch (type instanceof ArrowType.Timestamp time ? time.getUnit() : ((ArrowType.Duration) type).getUnit()) {
      case SECOND -> -1_000_000;
      case MILLISECOND -> -1000;
      case MICROSECOND -> 1;
      case NANOSECOND -> 1000;
    };
  }

  /** Multiplies by a scale, or divides by a negative one, without loss. */
  static long scaled(long value, long scale, Field field) {
    long product = value * Math.max(scale, 1);
    if (scale < 0 ? value % scale != 0 : Math.multiplyHigh(value, scale) != product >> (Long.SIZE - 1)) {
      throw Failure.invalid("a value of %s is too fine or too large to pass between Arrow and Spark", field);
    }
    return scale < 0 ? value / -scale : product;
  }

  private static Field toArrow(String name, DataType given, boolean nullable) {
    DataType type = plain(given);
    ArrowType arrow = SIMPLE.get(type);
    List<Field> children = List.of();
    if (INTEGERS.contains(type)) {
      arrow = new ArrowType.Int(Byte.SIZE * type.defaultSize(), true);
    } else if (type instanceof StringType) {
      arrow = ArrowType.Utf8.INSTANCE;
    } else if (type instanceof DecimalType decimal) {
      arrow = new ArrowType.Decimal(decimal.precision(), decimal.scale(), 128);
    } else if (type instanceof DayTimeIntervalType) {
      arrow = new ArrowType.Duration(TimeUnit.MICROSECOND);
    } else if (type instanceof ArrayType list) {
      arrow = ArrowType.List.INSTANCE;
      children = List.of(toArrow("element", list.elementType(), true));
    } else if (type instanceof MapType map) {
      arrow = new ArrowType.Map(false);
      children = List.of(new Field("entries", FieldType.notNullable(ArrowType.Struct.INSTANCE),
          List.of(toArrow("key", map.keyType(), false), toArrow("value", map.valueType(), true))));
    } else if (type instanceof StructType struct) {
      arrow = ArrowType.Struct.INSTANCE;
      children = toArrow(struct).getFields();
    } else if (type.equals(Line.VARIANT)) {
      arrow = ArrowType.Struct.INSTANCE;
      children = List.of(Field.notNullable("value", ArrowType.Binary.INSTANCE),
          new Field("metadata", new FieldType(false, ArrowType.Binary.INSTANCE, null, VARIANT), null));
    } else if (arrow == null) {
      throw Failure.invalid("flightd cannot store '%s', of the type %s; cast it", name, type.simpleString());
    }
    return new Field(name, new FieldType(nullable, arrow, null), children);
  }

  static StructType struct(List<StructField> fields) {
    return new StructType(fields.toArray(StructField[]::new));
  }

  private static boolean hasZone(ArrowType type) {
    String zone = ((ArrowType.Timestamp) type).getTimezone();
    return zone != null && !zone.isEmpty();
  }

  private static DataType integer(ArrowType.Int type) {
    int place = Integer.numberOfTrailingZeros(type.getBitWidth() / Byte.SIZE) + (type.getIsSigned() ? 0 : 1);
    return place < INTEGERS.size() ? INTEGERS.get(place) : DataTypes.createDecimalType(20, 0);
  }

  private static DataType decimal(Field field, ArrowType.Decimal type) {
    if (type.getScale() < 0 || type.getScale() > type.getPrecision() || type.getPrecision() > DecimalType.MAX_PRECISION()) {
      throw lacking(field);
    }
    return DataTypes.createDecimalType(type.getPrecision(), type.getScale());
  }

  private static Failure lacking(Field field) {
    return Failure.invalid("Spark has no type like %s; leave out its column with the option columns", field);
  }
}
