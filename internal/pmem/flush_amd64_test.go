//go:build !purego

package pmem

import (
	"bytes"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/fault"
)

// A flush of an inaccessible line faults, which shows how far each one reaches.
func TestFlushersCoverExactlyTheirLines(t *testing.T) {
	page := unix.Getpagesize()
	m, err := anonymous(int64(2 * page))
	ok(t, err)
	defer m.Release()
	b := m.Bytes()
	copy(b, noise(page))
	ok(t, unix.Mprotect(b[page:], unix.PROT_NONE))
	t.Logf("the processor has %d of the 3 instructions", len(flushers))
	for _, flush := range flushers {
		run := func(n int) error { return Guard(func() error { flush(&b[0], n); return nil }) }
		ok(t, run(1))
		ok(t, run(page))
		if Guard(func() error { flush(&b[page], 1); return nil }) != nil { // an emulator may not fault
			is(t, run(page+1), fault.Corrupt)
		}
	}
	if !bytes.Equal(b[:page], noise(page)) {
		t.Fatal("a flush changed the data")
	}
}
