package formats

import (
	"io"
	"regexp"
	"strings"

	"github.com/valyala/fastjson"
)

// objects cuts text into JSON objects: one a line, spread over several lines,
// or the items of one array. fastjson parses each, because it keeps the order
// of keys and the digits of numbers, and knows the NaN that Python writes.
type objects struct {
	*text
	opts   *ReadOptions
	parser fastjson.Parser

	listedAt int // the line of a [ that is not yet closed
	at, size int // the line and bytes of the current object
}

// next returns an object that is valid until the next call, or io.EOF.
func (o *objects) next() (*fastjson.Value, error) {
	for {
		n := -1
		switch {
		case o.rest == "" && o.final() && o.listedAt > 0:
			return nil, lineErrorf(o.listedAt, "the array that starts here is never closed")
		case o.rest == "" && o.final():
			return nil, io.EOF
		case o.rest == "":
		case o.opts.skips(o.line) || o.rest[0] == '\n' || o.rest[0] == '\r':
			n = lineLength(o.rest, o.final())
		case o.rest[0] == ' ' || o.rest[0] == '\t' || o.rest[0] == ',':
			n = 1
		case o.rest[0] == '[' && o.listedAt == 0:
			n, o.listedAt = 1, o.line
		case o.rest[0] == ']' && o.listedAt > 0:
			n, o.listedAt = 1, 0
		case o.rest[0] != '{':
			line, _, _ := strings.Cut(o.rest, "\n")
			return nil, lineErrorf(o.line, "expected a JSON object but found %s; correct the line or pass %s", excerpt(line), o.opts.formatSkip(o.line))
		default:
			if n = objectLength(o.rest); n > 0 {
				return o.parse(n)
			}
			if o.final() {
				return nil, lineErrorf(o.line, "the JSON object that starts here is never closed")
			}
		}
		if n >= 0 {
			o.rest, o.line = o.rest[n:], o.line+countLines(o.rest[:n])
		} else if err := o.more(); err != nil {
			return nil, err
		}
	}
}

var stringOrInfinity = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|(Inf)inity`)

func (o *objects) parse(n int) (*fastjson.Value, error) {
	source := o.rest[:n]
	o.at, o.size = o.line, n
	o.rest, o.line = o.rest[n:], o.line+countLines(source)
	v, err := o.parser.Parse(source)
	if err != nil && strings.Contains(source, "Infinity") { // Python's spelling; fastjson's is Inf
		v, err = o.parser.Parse(stringOrInfinity.ReplaceAllString(source, "$1$2"))
	}
	if err != nil {
		// The message retraces every level and ends with the unparsed text.
		message, _, _ := strings.Cut(err.Error(), "; unparsed tail")
		return nil, lineErrorf(o.at, "invalid JSON in %s: %.200s", excerpt(source), message[max(0, strings.LastIndex(message, "cannot parse")):])
	}
	if escape := badEscape(source); escape != "" {
		return nil, lineErrorf(o.at, "invalid JSON: %s does not stand for a character", escape)
	}
	return v, nil
}

// objectLength returns the length of the object that starts s, or -1 if it
// does not end. A string ends at the line's end at the latest, so that one
// missing quote does not turn the rest of the file inside out.
func objectLength(s string) int {
	depth := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i + 1
			}
		case '"':
			for i++; i < len(s) && s[i] != '"'; i++ {
				switch s[i] {
				case '\\':
					i++
				case '\n':
					return i
				}
			}
		}
	}
	return -1
}

// badEscape finds what fastjson would let through altered: an unknown escape,
// or half of a surrogate pair.
func badEscape(s string) string {
	isHex := func(s string) bool {
		return len(s) >= 6 && s[:2] == `\u` && strings.Trim(s[2:6], "0123456789abcdefABCDEF") == ""
	}
	half := func(s, second string) bool {
		return isHex(s) && s[2]|0x20 == 'd' && strings.IndexByte(second, s[3]|0x20) >= 0
	}
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			return ""
		}
		switch s = s[i:]; {
		case len(s) > 1 && strings.IndexByte(`"\/bfnrt`, s[1]) >= 0:
			s = s[2:]
		case half(s, "89ab") && half(s[6:], "cdef"):
			s = s[12:]
		case isHex(s) && !half(s, "89abcdef"):
			s = s[6:]
		default:
			return excerpt(s[:min(len(s), 6)])
		}
	}
}
