package arrowipc

import "unsafe"

// Number is a type of value that a Fixed layout holds as Go does.
type Number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func sizeOf[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// cast views aligned bytes as numbers. flightd runs on little-endian machines.
func cast[T Number](b []byte) []T {
	if len(b) < sizeOf[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/sizeOf[T]())
}

func bytesOf[T Number](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

func aligned(b []byte) bool { return len(b) == 0 || uintptr(unsafe.Pointer(&b[0]))%8 == 0 }

// allocate returns zeroed bytes that any number can be read from.
func allocate(n int) []byte { return bytesOf(make([]uint64, (n+7)/8))[:n:n] }
