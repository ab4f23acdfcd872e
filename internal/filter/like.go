package filter

import (
	"bytes"
	"errors"
	"unicode"
	"unicode/utf8"
)

// longText is the length from which matching one value is worth a check for cancellation.
const longText = 256

// A pattern is the segments between its % wildcards. Each has a fixed number of
// characters, so taking the leftmost match of one after another needs no backtracking.
type pattern struct {
	segments   []segment
	ignoreCase bool
}

func parsePattern(text, escape string, ignoreCase bool) (p pattern, err error) {
	if utf8.RuneCountInString(escape) > 1 {
		return p, errors.New("ESCAPE takes one character")
	}
	parts, escaped := [][]rune{nil}, false
	for _, r := range text {
		last := &parts[len(parts)-1]
		switch {
		case !escaped && string(r) == escape:
			escaped = true
		case !escaped && r == '%':
			parts = append(parts, nil)
		case !escaped && r == '_':
			*last = append(*last, anyRune)
		case ignoreCase:
			*last, escaped = append(*last, foldRune(r)), false
		default:
			*last, escaped = append(*last, r), false
		}
	}
	if escaped {
		return p, errors.New("the pattern ends with its escape character")
	}
	p = pattern{make([]segment, len(parts)), ignoreCase}
	for i, runes := range parts {
		if p.segments[i], err = newSegment(runes, i > 0 && i < len(parts)-1); err != nil {
			return p, err
		}
	}
	return p, nil
}

// bind returns the test of an operand. It treats the text before the first wildcard as a
// range, which lets bounds decide.
func (p pattern) bind(of *operand) test {
	first, whole := &p.segments[0], likeTest{of: of, pattern: p}
	prefix := first.literalPrefix()
	switch {
	case p.ignoreCase:
		return whole
	case len(p.segments) == 1 && first.isLiteral():
		return among(of, []span{spanOf(of, prefix)})
	}
	starts := newMember(of, setOf(span{Value{Bytes: prefix}, afterPrefix(prefix)}))
	starts.match = func(text []byte) bool { return bytes.HasPrefix(text, prefix) }
	switch {
	case len(p.segments) == 2 && first.isLiteral() && len(p.segments[1].runes) == 0:
		return starts
	case len(prefix) == 0:
		return whole
	}
	return and(starts, whole)
}

func (p *pattern) match(b *block, text []byte) bool {
	if len(text) >= longText {
		b.checkCancelled()
	}
	if p.ignoreCase {
		text = b.foldCase(text)
	}
	text, found := p.segments[0].cutPrefix(text)
	last := len(p.segments) - 1
	if last == 0 {
		return found && len(text) == 0
	}
	for i := 1; found && i < last; i++ {
		text, found = p.segments[i].cutThrough(b, text)
	}
	return found && p.segments[last].isSuffix(text)
}

// foldRune returns the least rune that equals r under Unicode's simple case folding.
func foldRune(r rune) rune {
	for next := unicode.SimpleFold(r); next != r; next = unicode.SimpleFold(next) {
		if next < r { // the orbit ascends, and then wraps around to its least
			return next
		}
	}
	return r
}

// foldCase applies foldRune to text. The result lasts until the next call.
func (b *block) foldCase(text []byte) []byte {
	folded := b.folded[:0]
	for count := 1; len(text) > 0; count++ {
		if count%checkEveryRunes == 0 {
			b.checkCancelled()
		}
		switch c := text[0]; {
		case 'a' <= c && c <= 'z':
			folded, text = append(folded, c-'a'+'A'), text[1:]
		case c < utf8.RuneSelf:
			folded, text = append(folded, c), text[1:]
		default:
			r, size := utf8.DecodeRune(text)
			folded, text = utf8.AppendRune(folded, foldRune(r)), text[size:]
		}
	}
	b.folded = folded
	return folded
}

type likeTest struct {
	opaque
	of      *operand
	pattern pattern
}

func (t likeTest) eval(b *block, dst []truth) {
	v := b.eval(t.of)
	matchTexts(dst, v, func(text []byte) bool { return t.pattern.match(b, text) })
	markUnknown(dst, v.nulls)
	b.pop()
}
