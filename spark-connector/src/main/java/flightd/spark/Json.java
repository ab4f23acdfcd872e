package flightd.spark;

import com.google.gson.Gson;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.nio.charset.StandardCharsets;

/** Making and reading requests. */
final class Json {
  private static final Gson GSON = new Gson();

  private Json() {}

  /** An object of names and values in turn, without the values that are null. */
  static JsonObject of(Object... fields) {
    return with(new JsonObject(), fields);
  }

  /** A copy with more fields. A null removes one. */
  static JsonObject with(JsonObject base, Object... fields) {
    JsonObject copy = base.deepCopy();
    for (int i = 0; i < fields.length; i += 2) {
      if (fields[i + 1] == null) {
        copy.remove((String) fields[i]);
      } else {
        copy.add((String) fields[i], GSON.toJsonTree(fields[i + 1]));
      }
    }
    return copy;
  }

  static JsonObject parse(String text) {
    return text.isEmpty() ? new JsonObject() : JsonParser.parseString(text).getAsJsonObject();
  }

  static JsonObject parse(byte[] bytes) {
    return parse(bytes == null ? "" : new String(bytes, StandardCharsets.UTF_8));
  }

  static byte[] bytes(JsonObject object) {
    String text = object.toString();
    // getBytes would replace a lone surrogate with '?', and so make two names one.
    if (!StandardCharsets.UTF_8.newEncoder().canEncode(text)) {
      throw Failure.invalid("a request must be UTF-8 text, and %.300s has a lone surrogate", text);
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String text(JsonObject object, String field) {
    return object.has(field) ? object.get(field).getAsString() : null;
  }

  static long number(JsonObject object, String field, long otherwise) {
    return object.has(field) ? object.get(field).getAsLong() : otherwise;
  }
}
