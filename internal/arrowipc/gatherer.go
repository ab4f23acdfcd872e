package arrowipc

import (
	"runtime"
	"sync"
)

const (
	// A block holds the large buffers of one gathered batch. Reusing it saves
	// zeroing and collecting it, and it tends to be in the cache still.
	blockSize = 512 << 10
	// Smaller buffers come from the heap, so that a queue of small replies does
	// not hold a block each.
	minInBlock = 8 << 10
)

var blocks = sync.Pool{New: func() any { return new([blockSize / 8]uint64) }}

// Gatherer gathers many batches, one at a time, with the same working memory.
// The zero value is ready for use.
type Gatherer struct {
	// MaxBytes, if not 0, is about the most that more than one run may take. Past
	// it, Gather returns ErrOverflow without having copied the excess.
	MaxBytes int
	// MaxDictionary, if not 0, is the size above which an unordered dictionary is
	// cut down to the values in use.
	MaxDictionary int64
	// Outline leaves out the values of list columns. The result is fit only for
	// Lengths.
	Outline bool
	// Pooled gives batches a Recycle function.
	Pooled bool

	room   int // what is left of MaxBytes
	block  *[blockSize / 8]uint64
	free   []byte // of block
	arrays slab[*Array]
	runs   slab[Run]
	slices slab[[]byte]
}

// reset drops all references to the sources and the result.
func (m *Gatherer) reset() {
	m.block, m.free = nil, nil
	clear(m.arrays[:cap(m.arrays)])
	clear(m.slices[:cap(m.slices)])
}

func (m *Gatherer) spend(bytes int) bool {
	m.room -= bytes
	return m.room >= 0
}

// pieces returns n slices that are the caller's until the next call.
func (m *Gatherer) pieces(n int) [][]byte {
	m.slices.reset()
	return m.slices.take(n)
}

// join copies pieces, of size bytes in all, into one buffer.
func (m *Gatherer) join(pieces [][]byte, size int) []byte {
	pooled := m.Pooled && size >= minInBlock && size <= blockSize
	if pooled && m.block == nil {
		m.block = blocks.Get().(*[blockSize / 8]uint64)
		m.free = bytesOf(m.block[:])
	}
	var joined []byte
	if pooled && size <= len(m.free) {
		joined, m.free = m.free[:size:size], m.free[(size+Alignment-1)&^(Alignment-1):]
	} else {
		joined = allocate(size)
	}
	prefetch(pieces)
	at := 0
	for _, piece := range pieces {
		at += copy(joined[at:], piece)
	}
	return joined
}

// prefetch loads both ends of each piece. No load waits for another, so their
// cache and TLB misses overlap, as they would not in the loop that follows.
func prefetch(pieces [][]byte) {
	var sum byte
	for _, piece := range pieces {
		if len(piece) > 0 {
			sum += piece[0] + piece[len(piece)-1]
		}
	}
	runtime.KeepAlive(sum)
}

// A slab hands out slices, not zeroed, that last until it is reset.
type slab[T any] []T

func (s *slab[T]) take(n int) []T {
	if n > cap(*s)-len(*s) {
		*s = make([]T, 0, 2*cap(*s)+n)
	}
	*s = (*s)[:len(*s)+n]
	return (*s)[len(*s)-n : len(*s) : len(*s)]
}

func (s *slab[T]) reset() { *s = (*s)[:0] }
