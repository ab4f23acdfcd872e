package array

import (
	"bytes"
	"errors"
	"testing"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

func TestNoChunkIsDecompressedMoreThanTwice(t *testing.T) {
	const chunks, size = 10, 1000
	for _, limit := range []int64{5 * size, size / 2} { // on the heap, and in files
		dir := pmem.Volatile()
		before, _ := pmem.Live()
		c := inflated{limit: limit, spilled: scratch{dir: dir}, chunks: map[int64]*inflatedChunk{}}
		for i := range int64(5 * chunks) {
			want := bytes.Repeat([]byte{byte(i % chunks)}, size)
			var frames []byte // which later visits must not need
			if i < 2*chunks {
				frames, _ = compress(nil, want)
			}
			same := false
			err := c.with(i%chunks, frames, size, func(got []byte) error { same = bytes.Equal(got, want); return nil })
			if err != nil || !same || c.held > limit {
				t.Fatalf("visit %d: right cells %v, %d bytes held, error %v", i, same, c.held, err)
			}
		}
		c.close()
		if after, _ := pmem.Live(); after != before {
			t.Errorf("%d mappings are left", after-before)
		}
		if err := dir.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestFramesOfTheWrongSizeAreDamage(t *testing.T) {
	frames, _ := compress(nil, make([]byte, 1000))
	for _, n := range []int{999, 1001} {
		if err := decompress(make([]byte, n), frames); !errors.Is(err, fault.Corrupt) {
			t.Errorf("into %d bytes: %v", n, err)
		}
	}
}
