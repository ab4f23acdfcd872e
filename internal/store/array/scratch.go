package array

import (
	"sync"

	"github.com/flightd/flightd/internal/pmem"
)

const extentBytes = 64 << 20

// scratch hands out zeroed memory that lasts until close: from the heap up to an
// allowance, and then from files, which the kernel can page out.
type scratch struct {
	dir *pmem.Dir

	mu      sync.Mutex
	heap    int64 // what is left of the allowance
	extents []*pmem.Mapping
	rest    []byte // of the last extent
}

func (s *scratch) take(n int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if int64(n) <= s.heap {
		s.heap -= int64(n)
		return make([]byte, n), nil
	}
	aligned := (n + 63) &^ 63
	if aligned > len(s.rest) {
		extent, err := s.dir.Scratch(int64(max(extentBytes/aligned, 1) * aligned))
		if err != nil {
			return nil, err
		}
		s.extents, s.rest = append(s.extents, extent), extent.Bytes()
	}
	taken := s.rest[:n:n]
	s.rest = s.rest[aligned:]
	return taken, nil
}

func (s *scratch) close() {
	for _, extent := range s.extents {
		extent.Release()
	}
	s.extents, s.rest = nil, nil
}
