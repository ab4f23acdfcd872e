package anf

import (
	"fmt"
	"unsafe"
)

// arena hands out typed slices of the caller's memory, and remembers them so
// that no way out of a run leaks any. It is used from one goroutine.
type arena struct {
	allocate Allocator
	held     map[unsafe.Pointer]func()
	// err is the first failure. Later allocations do nothing, so that a group
	// of them needs one check.
	err error
}

func newArena(allocate Allocator) *arena {
	if allocate == nil {
		allocate = func(size int64) ([]byte, func(), error) {
			words := make([]uint64, (size+7)/8)
			return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size), func() {}, nil
		}
	}
	return &arena{allocate: allocate, held: map[unsafe.Pointer]func(){}}
}

// alloc returns n zeroed values, or nil if a.err is set. T must hold no
// pointers: the collector does not see this memory.
func alloc[T any](a *arena, n int) []T {
	if n == 0 || a.err != nil {
		return nil
	}
	var zero T
	size := int64(n) * int64(unsafe.Sizeof(zero))
	memory, release, err := a.allocate(size)
	if err != nil {
		a.err = err
		return nil
	}
	start := unsafe.Pointer(unsafe.SliceData(memory))
	a.held[start] = release
	if int64(len(memory)) < size || uintptr(start)%8 != 0 {
		a.err = fmt.Errorf("%w: Allocate returned %d bytes at %p, but %d aligned to 8 are needed", ErrInvalid, len(memory), start, size)
		return nil
	}
	return unsafe.Slice((*T)(start), n)
}

// free gives back the allocation that starts where s does, if there is one.
func free[T any](a *arena, s []T) {
	start := unsafe.Pointer(unsafe.SliceData(s))
	if release, ok := a.held[start]; ok {
		delete(a.held, start)
		release()
	}
}

func (a *arena) releaseAll() {
	for _, release := range a.held {
		release()
	}
	clear(a.held)
}
