package formats

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/fault"
)

func npyFile(header, cells string) []byte {
	return append(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header))), header+cells...)
}

func readWholeArray(content []byte) (*ArrayReader, []byte, error) {
	s, err := Open(context.Background(), "-", bytes.NewReader(content), ReadOptions{Format: NPY})
	if err != nil {
		return nil, nil, err
	}
	defer s.Close()
	r, err := s.Array()
	if err != nil {
		return nil, nil, err
	}
	cells, err := r.ReadBox(make([]int64, len(r.Shape)), r.Shape)
	return r, cells, err
}

func TestFortranOrderAndBigEndian(t *testing.T) {
	_, cells, err := readWholeArray(npyFile(`{'descr': '>u2', 'fortran_order': True, 'shape': (2L, 3L), }`, "AaDdBbEeCcFf"))
	if err != nil || string(cells) != "aAbBcCdDeEfF" {
		t.Errorf("got %q, %v", cells, err)
	}
}

func TestBadArraysAreRefused(t *testing.T) {
	for header, message := range map[string]string{
		`{'descr': '<i2', 'fortran_order': False, 'shape': (3,)}`:                     "cut short",
		`{'descr': '|u1', 'fortran_order': False, 'shape': (3,)}`:                     "more than one array",
		`{'descr': '<f8', 'fortran_order': False, 'shape': (4294967296, 4294967296)}`: "cut short",
		`{'descr': '|O', 'fortran_order': False, 'shape': (4,)}`:                      `dtype "|O"`,
		`{'descr': [('a', '<i4')], 'fortran_order': False, 'shape': (1,)}`:            "structured",
		`{'descr': '<i4', 'fortran_order': False, 'shape': ()}`:                       "scalar",
		`{'descr': '<i4', 'fortran_order': False, 'shape': (-1,)}`:                    "lacks a valid",
	} {
		if _, _, err := readWholeArray(npyFile(header, "abcd")); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: got %v, want %q", header, err, message)
		}
	}
}

func TestBoxesLandInPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.Int64Range(1, 4), 3, 3).Draw(t, "shape")
		axis := rapid.IntRange(0, 2).Draw(t, "axis")
		cut := rapid.Int64Range(0, shape[axis]).Draw(t, "cut")
		var out bytes.Buffer
		sink, err := Create("-", &out, WriteOptions{Format: NPY})
		must(t, err)
		defer sink.Close()
		w, err := sink.Array("uint8", shape)
		must(t, err)
		for _, span := range [][2]int64{{cut, shape[axis]}, {0, cut}} {
			start, extent := make([]int64, 3), append([]int64{}, shape...)
			start[axis], extent[axis] = span[0], span[1]-span[0]
			var cells []byte
			for n := range shape[0] * shape[1] * shape[2] {
				if at := []int64{n / shape[2] / shape[1], n / shape[2] % shape[1], n % shape[2]}[axis]; span[0] <= at && at < span[1] {
					cells = append(cells, byte(n))
				}
			}
			must(t, w.WriteBox(start, extent, cells))
		}
		must(t, errors.Join(w.Close(), sink.Commit()))
		_, cells, err := readWholeArray(out.Bytes())
		must(t, err)
		for n, cell := range cells {
			if cell != byte(n) {
				t.Fatalf("got %v", cells)
			}
		}
	})
}

func must(t interface {
	Helper()
	Fatal(...any)
}, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func FuzzNPY(f *testing.F) {
	f.Add(npyFile(`{'descr': '<i2', 'fortran_order': False, 'shape': (2, 1), }`, "abcd"))
	f.Add(npyFile(`{'descr': '>f4', 'fortran_order': True, 'shape': (0, 9223372036854775807), }`, ""))
	f.Add([]byte(npyMagic + "\x02\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, content []byte) {
		r, cells, err := readWholeArray(content)
		if err == nil && bytes.HasPrefix(content, []byte(npyMagic)) && int64(len(cells)) != int64(len(content))-r.offset {
			t.Fatalf("read %d bytes from %d", len(cells), len(content))
		}
	})
}
