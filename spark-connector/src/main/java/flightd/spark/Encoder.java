package flightd.spark;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.FixedSizeListVector;
import org.apache.arrow.vector.complex.LargeListVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.dictionary.Dictionary;
import org.apache.arrow.vector.dictionary.DictionaryProvider;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.arrow.vector.util.DictionaryUtility;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;

/** Gathers Spark's rows in an Arrow batch of a given schema. Columns, and the fields of structs, are found by name. */
final class Encoder implements AutoCloseable {
  private final Map<Long, Dictionary> dictionaries = new HashMap<>();
  private final List<Map<Object, Integer>> codes = new ArrayList<>();
  private final VectorSchemaRoot root;
  private final Fields columns;
  private int rows;
  private long bytes;
  private boolean crowded;

  /** Writes the value {@code from[ordinal]} at an index of one vector. */
  interface Setter {
    void set(SpecializedGetters from, int ordinal, int index);
  }

  private interface Fields {
    void set(InternalRow from, int index);
  }

  Encoder(Schema schema, StructType given) {
    List<Field> fields = schema.getFields().stream()
        .map(field -> DictionaryUtility.toMemoryFormat(NarrowDecimals.real(field), Node.MEMORY, dictionaries)).toList();
    root = VectorSchemaRoot.create(new Schema(fields, schema.getCustomMetadata()), Node.MEMORY);
    root.allocateNew();
    dictionaries.values().forEach(dictionary -> dictionary.getVector().allocateNew());
    columns = fields(root.getFieldVectors(), given);
  }

  void add(InternalRow row) {
    columns.set(row, rows++);
  }

  int rows() {
    return rows;
  }

  /** Whether the batch has about so many bytes, or a dictionary that could not take another entry. */
  boolean isFull(long most) {
    return bytes >= most || crowded;
  }

  boolean hasDictionaries() {
    return !dictionaries.isEmpty();
  }

  /** The rows so far. */
  VectorSchemaRoot batch() {
    root.setRowCount(rows);
    return root;
  }

  DictionaryProvider dictionaries() {
    return new DictionaryProvider.MapDictionaryProvider(dictionaries.values().toArray(Dictionary[]::new));
  }

  void clear() {
    root.getFieldVectors().forEach(FieldVector::reset);
    dictionaries.values().forEach(dictionary -> dictionary.getVector().reset());
    codes.forEach(Map::clear);
    rows = 0;
    bytes = 0;
    crowded = false;
  }

  @Override
  public void close() {
    root.close();
    dictionaries.values().forEach(dictionary -> dictionary.getVector().close());
  }

  private Fields fields(List<FieldVector> vectors, StructType given) {
    List<String> names = vectors.stream().map(FieldVector::getName).toList();
    if (new HashSet<>(List.of(given.fieldNames())).size() < given.size()) {
      throw Failure.invalid("the names in %s must differ", given.simpleString());
    }
    int[] ordinals = names.stream().mapToInt(given::fieldIndex).toArray();
    Setter[] setters = vectors.stream().map(v -> setter(v, given.apply(v.getName()).dataType())).toArray(Setter[]::new);
    return (from, index) -> {
      for (int i = 0; i < setters.length; i++) {
        setters[i].set(from, ordinals[i], index);
      }
    };
  }

  /** A cleared vector is all nulls, and {@code batch} fills in the offsets that were skipped. */
  private Setter setter(FieldVector vector, DataType given) {
    DataType type = Types.plain(given);
    Field field = vector.getField();
    Setter value = field.getDictionary() != null ? coded(vector, type)
        : field.getType().isComplex() ? nested(vector, type) : Scalars.setter(vector, type, size -> bytes += size);
    int weight = field.getType().isComplex() ? Integer.BYTES : Math.min(type.defaultSize(), Long.BYTES);
    boolean nullable = field.isNullable();
    return (from, ordinal, index) -> {
      bytes += weight;
      if (!from.isNullAt(ordinal)) {
        value.set(from, ordinal, index);
      } else if (!nullable) {
        throw Failure.invalid("%s cannot hold a null", field);
      }
    };
  }

  private Setter nested(FieldVector vector, DataType type) {
    List<FieldVector> children = vector.getChildrenFromFields();
    if (type instanceof ArrayType list) {
      Setter element = setter(children.get(0), list.elementType());
      return (from, ordinal, index) -> {
        ArrayData elements = from.getArray(ordinal);
        int count = elements.numElements();
        int first = open(vector, index, count);
        for (int i = 0; i < count; i++) {
          element.set(elements, i, first + i);
        }
      };
    }
    if (type instanceof MapType map) {
      StructVector entries = (StructVector) children.get(0);
      Setter key = setter(entries.getChildrenFromFields().get(0), map.keyType());
      Setter value = setter(entries.getChildrenFromFields().get(1), map.valueType());
      return (from, ordinal, index) -> {
        MapData pairs = from.getMap(ordinal);
        int first = open(vector, index, pairs.numElements());
        for (int i = 0; i < pairs.numElements(); i++) {
          entries.setIndexDefined(first + i);
          key.set(pairs.keyArray(), i, first + i);
          value.set(pairs.valueArray(), i, first + i);
        }
      };
    }
    boolean variant = type.equals(Line.VARIANT);
    StructType struct = variant ? StructType.fromDDL("value binary, metadata binary") : (StructType) type;
    Fields fields = fields(children, struct);
    return (from, ordinal, index) -> {
      ((StructVector) vector).setIndexDefined(index);
      fields.set(variant ? Line.variant(from, ordinal) : from.getStruct(ordinal, struct.size()), index);
    };
  }

  /** Makes a list of {@code count} elements at an index, and returns the index of its first element. */
  private static int open(FieldVector vector, int index, int count) {
    if (vector instanceof FixedSizeListVector list) {
      if (count != list.getListSize()) {
        throw Failure.invalid("%s cannot hold a list of %d", vector.getField(), count);
      }
      return list.startNewValue(index);
    }
    if (vector instanceof LargeListVector list) {
      int first = (int) list.startNewValue(index);
      list.endValue(index, count);
      return first;
    }
    int first = ((ListVector) vector).startNewValue(index);
    ((ListVector) vector).endValue(index, count);
    return first;
  }

  private Setter coded(FieldVector indices, DataType type) {
    FieldVector values = dictionaries.get(indices.getField().getDictionary().getId()).getVector();
    Setter entry = setter(values, type);
    ArrowType.Int index = (ArrowType.Int) indices.getField().getType();
    BigInteger room = BigInteger.ONE.shiftLeft(index.getBitWidth() - (index.getIsSigned() ? 1 : 0));
    int most = room.min(BigInteger.valueOf(Integer.MAX_VALUE)).intValue();
    Map<Object, Integer> known = new HashMap<>();
    codes.add(known);
    return (from, ordinal, at) -> {
      Object value = from.get(ordinal, type);
      Object key = value instanceof byte[] binary ? UTF8String.fromBytes(binary) : value;
      Integer code = known.get(key);
      if (code == null) {
        code = known.size();
        if (code == most) {
          throw Failure.invalid("a row has more distinct values than the dictionary of %s can number", indices.getField());
        }
        entry.set(from, ordinal, code);
        values.setValueCount(code + 1);
        known.put(InternalRow.copyValue(key), code);
        // The rest is room for the next row, which may be a list of them.
        crowded |= known.size() > most / 2;
      }
      ((BaseIntVector) indices).setWithPossibleTruncate(at, code);
    };
  }
}
