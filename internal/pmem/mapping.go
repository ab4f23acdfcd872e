package pmem

import (
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/fault"
)

// Mapping is a counted reference to mapped memory. It starts with one
// reference, and is safe for concurrent use.
type Mapping struct {
	data []byte
	id   FileID
	refs atomic.Int64
	// whole is set if this is a view of a part of another mapping.
	whole *Mapping
}

// FileID tells a file from any other on the same host. It is zero in memory.
type FileID struct{ Device, Inode uint64 }

// live holds the address ranges of all mappings, in order. The bounds are
// copied here so that a search touches no other memory.
var live struct {
	sync.RWMutex
	spans []span
	bytes int64
}

type span struct {
	start, end uintptr
	mapping    *Mapping
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// after returns the index of the first live span that starts after addr.
func after(addr uintptr) int {
	lo, hi := 0, len(live.spans)
	for lo < hi {
		if mid := int(uint(lo+hi) >> 1); live.spans[mid].start <= addr {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo
}

func newMapping(fd int, size int64, prot, flags int) (*Mapping, error) {
	m := &Mapping{}
	m.refs.Store(1)
	if size == 0 {
		return m, nil
	}
	// unix.Mmap would keep a second table of mappings, which never shrinks.
	first, err := unix.MmapPtr(fd, 0, nil, uintptr(size), prot, flags)
	if err != nil {
		return nil, err
	}
	m.data = unsafe.Slice((*byte)(first), size)
	start := address(m.data)
	live.Lock()
	defer live.Unlock()
	live.spans = slices.Insert(live.spans, after(start), span{start, start + uintptr(size), m})
	live.bytes += size
	return m, nil
}

// prefix returns a new view of the first n bytes of m.
func (m *Mapping) prefix(n int64) *Mapping {
	m.Retain()
	view := &Mapping{data: m.data[:n:n], whole: m}
	view.refs.Store(1)
	return view
}

// Bytes returns the memory, which is valid until the last Release.
func (m *Mapping) Bytes() []byte { return m.data }

// FileID identifies the mapped file.
func (m *Mapping) FileID() FileID { return m.id }

// Shared reports whether there is a reference besides the caller's.
func (m *Mapping) Shared() bool { return m.refs.Load() > 1 }

// Retain adds a reference. The caller must hold one already.
func (m *Mapping) Retain() {
	if m.refs.Add(1) <= 1 {
		panic("pmem: Retain of a released mapping")
	}
}

// Release drops a reference, and unmaps the memory with the last.
func (m *Mapping) Release() {
	switch refs := m.refs.Add(-1); {
	case refs < 0:
		panic("pmem: Release of a released mapping")
	case refs > 0:
	case m.whole != nil:
		m.whole.Release()
	case len(m.data) > 0:
		// Forget the range first: once unmapped, it may be handed out again.
		live.Lock()
		i := after(address(m.data)) - 1
		live.spans = slices.Delete(live.spans, i, i+1)
		live.bytes -= int64(len(m.data))
		live.Unlock()
		_ = unix.MunmapPtr(unsafe.Pointer(&m.data[0]), uintptr(len(m.data))) // fails only for a range that was never mapped
	}
}

// Lease returns the live mapping that holds all of b, retained, or nil if b is
// empty or lies elsewhere. b must stay valid during the call.
func Lease(b []byte) *Mapping {
	if len(b) == 0 {
		return nil
	}
	start := address(b)
	var m *Mapping
	live.RLock()
	if i := after(start) - 1; i >= 0 && start+uintptr(len(b)) <= live.spans[i].end {
		m = live.spans[i].mapping
	}
	live.RUnlock()
	for m != nil {
		refs := m.refs.Load()
		if refs == 0 {
			break
		}
		if m.refs.CompareAndSwap(refs, refs+1) {
			return m
		}
	}
	return nil
}

// Live returns the number and total size of the process's mappings. A file in
// volatile memory counts as one for as long as it exists.
func Live() (mappings int, bytes int64) {
	live.RLock()
	defer live.RUnlock()
	return len(live.spans), live.bytes
}

// Guard runs read on this goroutine. If read touches a page that the kernel
// cannot supply, because its file was truncated or the device fails, Guard
// returns fault.Corrupt where the process would have died of SIGBUS.
func Guard(read func() error) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(previous)
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fault.Corrupt.Errorf("a mapped page cannot be read: its file was truncated or the device is failing")
		default:
			panic(r)
		}
	}()
	return read()
}
