package formats

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flightd/flightd/internal/fault"
)

const (
	maxRowBytes = 64 << 20
	maxColumns  = 16384 // of a text file, nested fields included
)

// text is a window on a text file. The window is a string, so that values cut
// from it cost no allocation and stay valid.
type text struct {
	r    io.Reader
	buf  []byte
	rest string // read but not yet consumed
	line int    // the number of the line on which rest starts
	err  error  // why nothing follows rest, once that is known
}

func newText(r io.Reader) *text {
	return &text{line: 1, r: transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))}
}

// final reports whether rest is all that is left of the file.
func (t *text) final() bool { return errors.Is(t.err, io.EOF) }

// more lengthens rest, at least doubling it, so that scanning a long row again
// after each call takes linear time. A read error is held back until the text
// before it has been used, which gives it a line number.
func (t *text) more() error {
	switch {
	case errors.Is(t.err, encoding.ErrInvalidUTF8):
		return lineErrorf(t.line+countLines(t.rest), "not UTF-8 text; save the file as UTF-8, or convert it with iconv")
	case t.err != nil:
		return t.err
	case len(t.rest) > maxRowBytes:
		return lineErrorf(t.line, "the row is longer than %d MiB; is a quote or bracket left open?", maxRowBytes>>20)
	}
	if size := max(256<<10, len(t.rest)); len(t.buf) < size {
		t.buf = make([]byte, size)
	}
	n, err := io.ReadFull(t.r, t.buf)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	t.rest, t.err = t.rest+string(t.buf[:n]), err
	return nil
}

// countLines counts the line ends in s: LF, CRLF or CR.
func countLines(s string) int {
	return strings.Count(s, "\n") + strings.Count(s, "\r") - strings.Count(s, "\r\n")
}

// lineLength returns the length of the first line of s with its end, or -1 if
// that cannot be known without more text.
func lineLength(s string, final bool) int {
	i := 0
	for i < len(s) && s[i] != '\n' && s[i] != '\r' {
		i++
	}
	switch {
	case strings.HasPrefix(s[i:], "\r\n"):
		return i + 2
	case i < len(s) && (s[i] == '\n' || i+1 < len(s)):
		return i + 1
	case final:
		return len(s)
	}
	return -1
}

func lineErrorf(line int, format string, args ...any) error {
	return fault.Invalid.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// A witness is a value that a message can point to. Line 0 means none.
type witness struct {
	line  int
	value string
}

// see keeps the first value it is given.
func (w *witness) see(line int, value string) {
	if w.line == 0 {
		*w = witness{line, excerpt(value)}
	}
}

// excerpt quotes the start of a value for a message.
func excerpt(s string) string {
	if len(s) > 60 {
		return fmt.Sprintf("%.50q...", s)
	}
	return fmt.Sprintf("%q", s)
}
