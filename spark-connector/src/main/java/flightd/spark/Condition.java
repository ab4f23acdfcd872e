package flightd.spark;

import com.google.gson.JsonObject;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.connector.expressions.Cast;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.GeneralScalarExpression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Spark's predicates as the server's {@code where}. One is translated only if the server would give Spark's own
 * answer for every row, nulls included. Values travel as parameters.
 */
final class Condition {
  private static final long FIRST_DAY = LocalDate.of(1, 1, 1).toEpochDay();
  private static final long LAST_DAY = LocalDate.of(9999, 12, 31).toEpochDay();
  private static final long MICROS_A_DAY = 86_400_000_000L;
  private static final DateTimeFormatter TIME = DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSSSSS");

  private final Function<String, Field> columns;
  private final List<String> parts = new ArrayList<>();
  private final JsonObject request;
  /** The request's own parameters, and those of the predicates. */
  private JsonObject params;

  /** Ends the translation of a predicate that only Spark can evaluate. */
  private static final class Untranslatable extends RuntimeException {
    private static final long serialVersionUID = 1;
  }

  /** An expression, and its type in Spark. */
  private record Term(String text, DataType type) {}

  /** {@code columns} gives the column of a name, or null if it must not be used. */
  Condition(JsonObject request, Function<String, Field> columns) {
    this.request = request;
    params = request.has("params") ? request.getAsJsonObject("params").deepCopy() : new JsonObject();
    this.columns = columns;
  }

  /** Adds a predicate, if it can be translated. */
  boolean add(Predicate predicate) {
    JsonObject before = params.deepCopy();
    try {
      parts.add(test(predicate));
      return true;
    } catch (Untranslatable e) {
      params = before;
      return false;
    }
  }

  /** The request, with these predicates beside any condition of its own. */
  JsonObject narrowed() {
    if (parts.isEmpty()) {
      return request;
    }
    String own = request.has("where") ? "(" + Json.text(request, "where") + "\n) AND " : "";
    return Json.with(request, "where", own + String.join(" AND ", parts), "params", params);
  }

  private String test(Expression expression) {
    if (!(expression instanceof Predicate predicate)) {
      throw new Untranslatable();
    }
    Expression[] of = predicate.children();
    String name = predicate.name();
    return "(" + switch (name) {
      case "ALWAYS_TRUE" -> "TRUE";
      case "ALWAYS_FALSE" -> "FALSE";
      case "AND", "OR" -> test(of[0]) + " " + name + " " + test(of[1]);
      case "NOT" -> "NOT " + test(of[0]);
      case "IS_NULL" -> term(of[0]).text + " IS NULL";
      case "IS_NOT_NULL" -> term(of[0]).text + " IS NOT NULL";
      case "=", "<>", "<", "<=", ">", ">=" -> comparison(of[0], name, of[1]);
      case "<=>" -> comparison(of[0], "=", of[1]) + " IS TRUE" + bothNull(of[0], of[1]);
      case "IN" -> membership(term(of[0]), Arrays.copyOfRange(of, 1, of.length));
      case "STARTS_WITH" -> like(of[0], "", of[1], "%");
      case "ENDS_WITH" -> like(of[0], "%", of[1], "");
      case "CONTAINS" -> like(of[0], "%", of[1], "%");
      default -> throw new Untranslatable();
    } + ")";
  }

  private String comparison(Expression left, String operator, Expression right) {
    DataType type = term(left instanceof Literal ? right : left).type;
    return "(" + operand(left, type) + " " + operator + " " + operand(right, type) + ")";
  }

  private String bothNull(Expression left, Expression right) {
    return left instanceof Literal || right instanceof Literal
        ? "" : " OR " + term(left).text + " IS NULL AND " + term(right).text + " IS NULL";
  }

  private String operand(Expression expression, DataType type) {
    if (expression instanceof Literal) {
      return parameter(value(expression, type));
    }
    // Two columns of other types may be stored in different units or zones.
    Term term = term(expression);
    require(term.type.equals(type) && isComparable(type));
    return term.text;
  }

  private String membership(Term term, Expression[] values) {
    // Whether 0.0 is in a list that has -0.0 depends on Spark's version, and on the length of the list.
    require(!Types.FLOATS.contains(term.type) && values.length > 0);
    return term.text + " IN " + parameter(Arrays.stream(values).map(value -> value(value, term.type)).toList());
  }

  private String like(Expression column, String before, Expression part, String after) {
    Term term = term(column);
    require(term.type.equals(DataTypes.StringType));
    String escaped = ((String) value(part, term.type)).replaceAll("[!%_]", "!$0");
    return term.text + " LIKE " + parameter(before + escaped + after) + " ESCAPE '!'";
  }

  private Term term(Expression expression) {
    if (expression instanceof NamedReference reference) {
      return column(reference.fieldNames());
    }
    if (expression instanceof Cast cast) {
      Term inner = term(cast.expression());
      int from = Types.INTEGERS.indexOf(inner.type);
      require(from >= 0 && from <= Types.INTEGERS.indexOf(cast.dataType())
          || inner.type.equals(DataTypes.FloatType) && cast.dataType().equals(DataTypes.DoubleType));
      return new Term(inner.text, cast.dataType());
    }
    // Other arithmetic overflows in Spark, and never on the server.
    if (expression instanceof GeneralScalarExpression call && call.name().equals("%")) {
      Term inner = term(call.children()[0]);
      require(Types.INTEGERS.contains(inner.type));
      long divisor = ((Number) value(call.children()[1], inner.type)).longValue();
      require(divisor != 0);
      return new Term("(" + inner.text + " % (" + divisor + "))", inner.type);
    }
    throw new Untranslatable();
  }

  private Term column(String[] path) {
    Field field = columns.apply(path[0]);
    for (int i = 1; field != null && i < path.length; i++) {
      String name = path[i];
      require(field.getType() instanceof ArrowType.Struct && isPlain(field) && field.getDictionary() == null);
      field = field.getChildren().stream().filter(child -> child.getName().equals(name)).findFirst().orElse(null);
    }
    require(field != null && isPlain(field));
    String text = Arrays.stream(path).map(name -> '"' + name.replace("\"", "\"\"") + '"').collect(Collectors.joining("."));
    return new Term(text, Types.toSpark(field));
  }

  /** Spark sees an extension type's storage, where the server may see its meaning. */
  private static boolean isPlain(Field field) {
    return !field.getMetadata().containsKey("ARROW:extension:name");
  }

  private static boolean isComparable(DataType type) {
    return Types.INTEGERS.contains(type) || Types.FLOATS.contains(type) || type instanceof DecimalType
        || List.of(DataTypes.BooleanType, DataTypes.StringType, DataTypes.BinaryType, DataTypes.DateType,
            DataTypes.TimestampType, DataTypes.TimestampNTZType).contains(type);
  }

  /** A literal as a parameter. Its type must be the column's, which a string with a collation is not. */
  private static Object value(Expression expression, DataType type) {
    require(expression instanceof Literal<?> literal && literal.dataType().equals(type) && isComparable(type));
    Object value = ((Literal<?>) expression).value();
    require(Objects.nonNull(value));
    if (type.equals(DataTypes.DateType)) {
      return LocalDate.ofEpochDay(inCalendar((Integer) value)).toString();
    }
    if (type.equals(DataTypes.TimestampType) || type.equals(DataTypes.TimestampNTZType)) {
      inCalendar(Math.floorDiv((Long) value, MICROS_A_DAY));
      LocalDateTime time = LocalDateTime.ofEpochSecond(0, 0, ZoneOffset.UTC).plus((Long) value, ChronoUnit.MICROS);
      return TIME.format(time) + (type.equals(DataTypes.TimestampType) ? "+00:00" : "");
    }
    if (Types.FLOATS.contains(type)) {
      return Json.of("float", Double.toString(((Number) value).doubleValue()));
    }
    if (value instanceof UTF8String text) {
      require(UTF8String.fromString(text.toString()).equals(text));
      return text.toString();
    }
    if (value instanceof Decimal decimal) {
      BigDecimal exact = decimal.toJavaBigDecimal();
      return exact.scale() == 0 ? exact.toBigInteger() : exact.toPlainString();
    }
    return value instanceof byte[] bytes ? Json.of("base64", Base64.getEncoder().encodeToString(bytes)) : value;
  }

  private static long inCalendar(long day) {
    require(FIRST_DAY <= day && day <= LAST_DAY);
    return day;
  }

  private String parameter(Object value) {
    String name = "spark_" + params.size();
    while (params.has(name)) {
      name += "_";
    }
    params.add(name, Json.of(name, value).get(name));
    return ":" + name;
  }

  private static void require(boolean holds) {
    if (!holds) {
      throw new Untranslatable();
    }
  }
}
