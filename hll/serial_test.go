package hll_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flightd/flightd/hll"
)

// peerCase is a set of items and what the C++ library of Apache DataSketches 5.2.0 made of them:
// HLL_4, HLL_6 and HLL_8, each compact and then updatable.
type peerCase struct {
	LgK    int
	Ints   []int64
	Floats []string
	Texts  int
	Forms  [][]byte
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func peerCases(t testing.TB) (cases []peerCase) {
	data := must(os.ReadFile("testdata/datasketches.json.gz"))
	if err := json.NewDecoder(must(gzip.NewReader(bytes.NewReader(data)))).Decode(&cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

func (c peerCase) sketch() *hll.Sketch {
	s := must(hll.New(c.LgK))
	for _, v := range c.Ints {
		s.AddInt64(v)
	}
	for _, v := range c.Floats {
		s.AddFloat64(must(strconv.ParseFloat(v, 64)))
	}
	for i := range c.Texts {
		s.AddString("é" + strings.Repeat("x", i%40) + strconv.Itoa(i))
	}
	return s
}

func TestEveryPeerFormHoldsOurContents(t *testing.T) {
	exceptions := 0
	for i, c := range peerCases(t) {
		ours := must(c.sketch().MarshalBinary())
		for j, form := range c.Forms {
			var s hll.Sketch
			if err := s.UnmarshalBinary(form); err != nil {
				t.Fatalf("case %d, form %d: %v", i, j, err)
			}
			if !bytes.Equal(must(s.MarshalBinary()), ours) {
				t.Errorf("case %d, form %d differs from our sketch of the same items", i, j)
			}
		}
		theirs := c.Forms[4]
		if len(ours) != len(theirs) || !bytes.Equal(ours[:5], theirs[:5]) || !bytes.Equal(ours[6:8], theirs[6:8]) {
			t.Errorf("case %d: header %x of %d bytes, want %x of %d", i, ours[:8], len(ours), theirs[:8], len(theirs))
		}
		if dense := ours[7]&3 == 2; dense {
			exceptions += int(binary.LittleEndian.Uint32(c.Forms[0][36:]))
			if !bytes.Equal(ours[16:], theirs[16:]) || ours[5]&16 == 0 {
				t.Errorf("case %d: sums or registers differ, or flags %#x lack out-of-order", i, ours[5])
			}
		}
	}
	if exceptions == 0 {
		t.Error("no case has an HLL_4 exception")
	}
}

func TestTruncatedAndPaddedBytesAreRefused(t *testing.T) {
	for i, c := range peerCases(t) {
		s := c.sketch()
		want := s.Estimate()
		for j, form := range c.Forms {
			for n := range len(form) + 9 {
				err := s.UnmarshalBinary(append(slices.Clone(form), make([]byte, 8)...)[:n])
				if errors.Is(err, hll.ErrFormat) == (n == len(form)) || s.Estimate() != want {
					t.Fatalf("case %d, form %d, %d of %d bytes: %v", i, j, n, len(form), err)
				}
			}
		}
	}
}

func TestCachedSumsAreIgnored(t *testing.T) {
	cases := peerCases(t)
	c := cases[len(cases)-1]
	for _, form := range c.Forms {
		copy(form[8:36], bytes.Repeat([]byte{0xff}, 28))
		var s hll.Sketch
		if err := s.UnmarshalBinary(form); err != nil || s.Estimate() != c.sketch().Estimate() {
			t.Errorf("estimate %v, error %v", s.Estimate(), err)
		}
	}
}

func FuzzUnmarshalBinary(f *testing.F) {
	for _, c := range peerCases(f) {
		for _, form := range c.Forms {
			f.Add(form)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var s, again hll.Sketch
		if err := s.UnmarshalBinary(data); err != nil {
			if !errors.Is(err, hll.ErrFormat) {
				t.Fatal(err)
			}
			return
		}
		if e := s.Estimate(); !(e >= 0) || math.IsInf(e, 0) {
			t.Fatalf("estimate %v", e)
		}
		if err := again.UnmarshalBinary(must(s.MarshalBinary())); err != nil || again.Estimate() != s.Estimate() {
			t.Fatalf("a round trip turned %v into %v: %v", s.Estimate(), again.Estimate(), err)
		}
	})
}
