package crc

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/pmem"
)

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return data
}

func TestSumsAreThoseOfTheStandardLibrary(t *testing.T) {
	if got := Of([]byte("123456789")); got != 0xe3069283 {
		t.Errorf("the check value is %#x", got)
	}
	r, data := rand.New(rand.NewPCG(1, 1)), noise(4<<20)
	for _, least := range []int{0, 1<<20 - 300} {
		for n := least; n < least+1600; n++ {
			sum, some := r.Uint32(), data[r.IntN(64):][:n]
			if got, want := Update(sum, some), crc32.Update(sum, castagnoli, some); got != want {
				t.Fatalf("%d bytes gave %#x, want %#x", n, got, want)
			}
		}
	}
	if got, want := Of(data), crc32.Checksum(data, castagnoli); got != want {
		t.Errorf("got %#x, want %#x", got, want)
	}
}

func TestAFaultWithinTheKernelIsAnError(t *testing.T) {
	data, err := unix.Mmap(-1, 0, 1<<17, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(data) }()
	if err := unix.Mprotect(data[1<<16:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	err = pmem.Guard(func() error {
		defer runtime.GC() // which walks the kernel's frame
		Of(data)
		return nil
	})
	if err == nil {
		t.Error("unreadable bytes had a checksum")
	}
}

func BenchmarkOf(b *testing.B) {
	for _, n := range []int{1 << 10, 256 << 10, 512 << 20} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			data := noise(n)
			b.SetBytes(int64(n))
			for b.Loop() {
				Of(data)
			}
		})
	}
}
