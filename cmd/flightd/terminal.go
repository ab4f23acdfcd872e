package main

import (
	"fmt"
	"io"
	"sync"
	"unicode"
	"unicode/utf8"
)

// An escapingWriter keeps stored text from acting on a terminal. It writes control
// characters other than newline and tab as \u escapes, so that JSON stays valid.
type escapingWriter struct {
	raw io.Writer

	mu      sync.Mutex
	pending []byte // the start of a character that the next write completes
}

func (w *escapingWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text := append(w.pending, p...)
	escaped := make([]byte, 0, len(text))
	for len(text) > 0 && utf8.FullRune(text) {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			escaped = fmt.Appendf(escaped, `\x%02x`, text[0])
		case isTerminalControl(r) && r != '\n' && r != '\t':
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		default:
			escaped = append(escaped, text[:size]...)
		}
		text = text[size:]
	}
	w.pending = append([]byte(nil), text...)
	if _, err := w.raw.Write(escaped); err != nil {
		return 0, err
	}
	return len(p), nil
}

func isTerminalControl(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// escapeIfTerminal leaves data that goes to a file or a pipe exact.
func escapeIfTerminal(w io.Writer) io.Writer {
	if terminalWidth(w) == 0 {
		return w
	}
	return &escapingWriter{raw: w}
}

// getRawWriter returns the writer for the command's own control sequences.
func getRawWriter(w io.Writer) io.Writer {
	if escaping, ok := w.(*escapingWriter); ok {
		return escaping.raw
	}
	return w
}
