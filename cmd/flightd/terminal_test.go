package main

import (
	"strings"
	"testing"
)

func TestEscapingWriterHandlesCharactersSplitAcrossWrites(t *testing.T) {
	const (
		text     = "é\t😀\x1b[2J\u009b\r\u202e\x9b\n"
		expected = "é\t😀" + `\u001b[2J\u009b\u000d\u202e\x9b` + "\n"
	)
	for split := range len(text) {
		var out strings.Builder
		w := &escapingWriter{raw: &out}
		for _, part := range []string{text[:split], text[split:]} {
			if n, err := w.Write([]byte(part)); err != nil || n != len(part) {
				t.Fatalf("Write(%q) = %d, %v", part, n, err)
			}
		}
		if out.String() != expected {
			t.Errorf("split at %d: got %q, expected %q", split, out.String(), expected)
		}
	}
}
