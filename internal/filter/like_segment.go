package filter

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"
)

const (
	// anyRune stands for the wildcard _.
	anyRune rune = -1
	// maxSearchRunes bounds a shiftAnd, whose cost for each character of text is one
	// word for every 64 of its own.
	maxSearchRunes = 1024
	// checkEveryRunes of one value are processed between two checks for cancellation.
	checkEveryRunes = 1 << 16
)

// A segment is a part of a pattern that has no %.
type segment struct {
	runes []rune
	// The segment is leading wildcards, a core, and trailing wildcards. The core is
	// literal, unless it has wildcards too.
	leading, trailing int
	literal           []byte
	hasInnerWildcard  bool
	search            *shiftAnd // for such a core, if the segment is between two %
}

func newSegment(runes []rune, floating bool) (segment, error) {
	s, core := segment{runes: runes}, runes
	for len(core) > 0 && core[0] == anyRune {
		s.leading, core = s.leading+1, core[1:]
	}
	for len(core) > 0 && core[len(core)-1] == anyRune {
		s.trailing, core = s.trailing+1, core[:len(core)-1]
	}
	switch s.hasInnerWildcard = slices.Contains(core, anyRune); {
	case !s.hasInnerWildcard:
		s.literal = []byte(string(core))
	case floating && len(core) > maxSearchRunes:
		return s, fmt.Errorf("the pattern has %d characters with _ among them between two %%, and the limit is %d", len(core), maxSearchRunes)
	case floating:
		s.search = newShiftAnd(core)
	}
	return s, nil
}

func (s *segment) isLiteral() bool { return s.leading+s.trailing == 0 && !s.hasInnerWildcard }

// literalPrefix returns the text before the first wildcard.
func (s *segment) literalPrefix() []byte {
	if i := slices.Index(s.runes, anyRune); i >= 0 {
		return []byte(string(s.runes[:i]))
	}
	return s.literal
}

func (s *segment) cutPrefix(text []byte) (rest []byte, found bool) {
	if s.isLiteral() {
		return bytes.CutPrefix(text, s.literal)
	}
	for _, expected := range s.runes {
		r, size := utf8.DecodeRune(text)
		if size == 0 || r != expected && expected != anyRune {
			return nil, false
		}
		text = text[size:]
	}
	return text, true
}

func (s *segment) isSuffix(text []byte) bool {
	if s.isLiteral() {
		return bytes.HasSuffix(text, s.literal)
	}
	for _, expected := range slices.Backward(s.runes) {
		r, size := utf8.DecodeLastRune(text)
		if size == 0 || r != expected && expected != anyRune {
			return false
		}
		text = text[:len(text)-size]
	}
	return true
}

// cutThrough returns the text after the leftmost match.
func (s *segment) cutThrough(b *block, text []byte) (rest []byte, found bool) {
	if text, found = skipRunes(text, s.leading); !found {
		return nil, false
	}
	if s.search != nil {
		text, found = s.search.cutThrough(b, text)
	} else {
		_, text, found = bytes.Cut(text, s.literal)
	}
	if !found {
		return nil, false
	}
	return skipRunes(text, s.trailing)
}

func skipRunes(text []byte, count int) (rest []byte, found bool) {
	for ; count > 0 && len(text) > 0; count-- {
		_, size := utf8.DecodeRune(text)
		text = text[size:]
	}
	return text, count == 0
}

// shiftAnd is the bit-parallel search of Baeza-Yates and Gonnet. Bit i of its state is
// set if the text so far ends with the pattern's first i+1 runes.
type shiftAnd struct {
	length, words int
	// masks has words for each rune of the pattern, with a bit for each position that the
	// rune matches. Mask 0 is that of all other runes.
	masks      []uint64
	asciiMasks [utf8.RuneSelf]uint16
	otherMasks map[rune]uint16
}

func newShiftAnd(runes []rune) *shiftAnd {
	s := &shiftAnd{length: len(runes), words: (len(runes) + 63) / 64, otherMasks: map[rune]uint16{}}
	s.masks = make([]uint64, s.words)
	for i, r := range runes {
		if r == anyRune {
			s.masks[i/64] |= 1 << (i % 64)
		}
	}
	for i, r := range runes {
		if r == anyRune {
			continue
		}
		if s.findMask(r) == 0 {
			if index := uint16(len(s.masks) / s.words); r < utf8.RuneSelf {
				s.asciiMasks[r] = index
			} else {
				s.otherMasks[r] = index
			}
			s.masks = append(s.masks, s.masks[:s.words]...)
		}
		s.masks[s.findMask(r)*s.words+i/64] |= 1 << (i % 64)
	}
	return s
}

func (s *shiftAnd) findMask(r rune) int {
	if r < utf8.RuneSelf {
		return int(s.asciiMasks[r])
	}
	return int(s.otherMasks[r])
}

func (s *shiftAnd) cutThrough(b *block, text []byte) (rest []byte, found bool) {
	var buffer [maxSearchRunes / 64]uint64
	state, matched := buffer[:s.words], uint64(1)<<((s.length-1)%64)
	for count := 1; len(text) > 0; count++ {
		if count%checkEveryRunes == 0 {
			b.checkCancelled()
		}
		r, size := utf8.DecodeRune(text)
		mask, carry := s.masks[s.findMask(r)*s.words:][:len(state)], uint64(1)
		for i, word := range state {
			state[i], carry = (word<<1|carry)&mask[i], word>>63
		}
		if text = text[size:]; state[len(state)-1]&matched != 0 {
			return text, true
		}
	}
	return nil, false
}
