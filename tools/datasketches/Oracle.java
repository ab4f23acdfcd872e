import java.util.Base64;
import org.apache.datasketches.hll.HllSketch;
import org.apache.datasketches.hll.HllUnion;
import org.apache.datasketches.hll.TgtHllType;

/**
 * Apache DataSketches behind standard input and output. Each request is a line of words, and is answered with a line
 * that describes one sketch. Bytes are base64.
 *
 * <pre>
 * build LG_K TYPE ITEM...   an item is i and a long, f and a double's bits as a long, or s and a string's UTF-8
 * union LG_K SKETCH...
 * read SKETCH
 * </pre>
 */
final class Oracle {
  private Oracle() {}

  static void main() {
    Base64.Encoder encoder = Base64.getEncoder();
    for (String line = IO.readln(); line != null; line = IO.readln()) {
      String[] words = line.split(" ");
      HllSketch sketch = switch (words[0]) {
        case "build" -> buildSketch(words);
        case "union" -> unionSketches(words);
        default -> readSketch(words[1]);
      };
      IO.println(encoder.encodeToString(sketch.toCompactByteArray()) + " "
          + encoder.encodeToString(sketch.toUpdatableByteArray()) + " " + sketch.getEstimate() + " " + sketch.getLgConfigK());
    }
  }

  private static HllSketch buildSketch(String[] words) {
    HllSketch sketch = new HllSketch(Integer.parseInt(words[1]), TgtHllType.valueOf(words[2]));
    for (int i = 3; i < words.length; i++) {
      String value = words[i].substring(1);
      switch (words[i].charAt(0)) {
        case 'i' -> sketch.update(Long.parseLong(value));
        case 'f' -> sketch.update(Double.longBitsToDouble(Long.parseLong(value)));
        default -> sketch.update(Base64.getDecoder().decode(value));
      }
    }
    return sketch;
  }

  private static HllSketch unionSketches(String[] words) {
    HllUnion union = new HllUnion(Integer.parseInt(words[1]));
    for (int i = 2; i < words.length; i++) {
      union.update(readSketch(words[i]));
    }
    return union.getResult(TgtHllType.HLL_8);
  }

  private static HllSketch readSketch(String text) {
    return HllSketch.heapify(Base64.getDecoder().decode(text));
  }
}
