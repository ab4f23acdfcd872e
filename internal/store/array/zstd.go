package array

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

// Both serve any number of goroutines, and fail only for bad options. Segments
// have checksums of their own.
var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
)

// compress appends frames to dst for as long as they make cells smaller, and
// reports whether they did.
func compress(dst, cells []byte) (frames []byte, smaller bool) {
	// The encoder's memory grows with a frame, so a large chunk takes several.
	const frameBytes = 4 << 20
	for from := 0; from < len(cells); from += frameBytes {
		if dst = encoder.EncodeAll(cells[from:min(from+frameBytes, len(cells))], dst); len(dst) >= len(cells) {
			return dst, false
		}
	}
	return dst, true
}

func decompress(cells, frames []byte) error {
	got, err := decoder.DecodeAll(frames, cells[:0:len(cells)])
	if err != nil || len(got) != len(cells) {
		return fault.Corrupt.Errorf("a compressed chunk gave %d of its %d bytes (%v)", len(got), len(cells), err)
	}
	return nil
}

// inflated keeps decompressed chunks, so that none is decompressed more than
// twice. Recent ones are on the heap, or if large in a scratch file each. One that
// is wanted after it has left stays in scratch space for good: rows against
// columns want every chunk for every tile.
type inflated struct {
	limit   int64
	spilled scratch

	mu     sync.Mutex
	chunks map[int64]*inflatedChunk // nil for those that have left
	recent []int64                  // oldest first
	held   int64
}

type inflatedChunk struct {
	cells   []byte
	mapping *pmem.Mapping // if it has its own
	weight  int64
	once    sync.Once
	err     error
}

// with calls use with the n bytes in a chunk's frames.
func (c *inflated) with(chunk int64, frames []byte, n int, use func([]byte) error) error {
	e, err := c.find(chunk, n)
	if err != nil {
		return err
	}
	defer e.release()
	e.once.Do(func() {
		e.err = pmem.Guard(func() error { return decompress(e.cells, frames) })
	})
	if e.err != nil {
		return e.err
	}
	return use(e.cells)
}

func (c *inflated) find(chunk int64, n int) (e *inflatedChunk, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, seen := c.chunks[chunk]
	if e == nil {
		// At least four fit, which is what a tile at a corner needs.
		e = &inflatedChunk{weight: min(int64(n), c.limit/4)}
		switch {
		case seen:
			e.cells, err = c.spilled.take(n)
		case e.weight == int64(n):
			e.cells = make([]byte, n)
		default:
			if e.mapping, err = c.spilled.dir.Scratch(int64(n)); err == nil {
				e.cells = e.mapping.Bytes()
			}
		}
		if err != nil {
			return nil, err
		}
		if c.chunks[chunk] = e; !seen {
			c.recent, c.held = append(c.recent, chunk), c.held+e.weight
			for c.held > c.limit {
				c.evict()
			}
		}
	}
	if e.mapping != nil {
		e.mapping.Retain()
	}
	return e, nil
}

func (c *inflated) evict() {
	chunk := c.recent[0]
	e := c.chunks[chunk]
	c.recent, c.held, c.chunks[chunk] = c.recent[1:], c.held-e.weight, nil
	e.release()
}

func (e *inflatedChunk) release() {
	if e.mapping != nil {
		e.mapping.Release()
	}
}

func (c *inflated) close() {
	for len(c.recent) > 0 {
		c.evict()
	}
	c.spilled.close()
}
