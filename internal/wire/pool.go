package wire

import (
	"math/bits"
	"sync"

	"github.com/apache/arrow/go/v15/arrow/memory"
)

const (
	smallestClass = 6  // 64 bytes
	largestClass  = 26 // 64 MiB
	classSteps    = 4  // sizes between powers of two, so that at most a fifth is wasted
)

// buffers serves HTTP/2 frames, received bodies and copies on their way out.
var buffers = new(bufferPool)

// bufferPool is a mem.BufferPool of 64-byte-aligned slices. Unlike gRPC's own
// it does not zero them, which costs as much as the copy that fills them.
type bufferPool struct {
	classes [(largestClass-smallestClass)*classSteps + 1]sync.Pool
}

// sizeClass returns the first class that holds n bytes, and its size.
func sizeClass(n int) (class, size int) {
	if n <= 1<<smallestClass {
		return 0, 1 << smallestClass
	}
	power := bits.Len(uint(n-1)) - 1
	step := 1 << power / classSteps
	steps := (n - 1<<power + step - 1) / step
	return (power-smallestClass)*classSteps + steps, 1<<power + steps*step
}

func (p *bufferPool) Get(n int) *[]byte {
	class, size := sizeClass(n)
	if class >= len(p.classes) {
		size = n
	} else if b, ok := p.classes[class].Get().(*[]byte); ok {
		*b = (*b)[:n]
		return b
	}
	b := memory.NewGoAllocator().Allocate(size)[:n:size]
	return &b
}

func (p *bufferPool) Put(b *[]byte) {
	if class, size := sizeClass(cap(*b)); class < len(p.classes) && size == cap(*b) {
		p.classes[class].Put(b)
	}
}
