package mount

import (
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/pmem"
)

const (
	spareBytes = batchBytes + 4<<10
	maxSpares  = 256
	// maxLoans is more than gRPC holds of one stream. A reader that recycles no
	// batches gets the heap after that many.
	maxLoans = 4
)

// spares is space for the offsets of batches. It is mapped, because a connection
// copies bytes of the heap once more, and with short rows a third are offsets.
var spares struct {
	sync.Mutex
	all []*spare
}

// A spare is free once it has no borrower, and no message has a lease on it.
type spare struct {
	mapping  *pmem.Mapping
	borrower *source
}

// borrow returns space for n offsets, which is s's until it is unpinned or
// giveBack, which may be nil, is called.
func (s *source) borrow(n int) (space []int64, giveBack func()) {
	spares.Lock()
	defer spares.Unlock()
	var free *spare
	if 8*n <= spareBytes && s.loans < maxLoans {
		free = freeSpare()
	}
	if free == nil {
		return make([]int64, n), nil
	}
	free.borrower = s
	s.loans++
	return arrow.GetData[int64](free.mapping.Bytes())[:n], func() {
		spares.Lock()
		defer spares.Unlock()
		s.endLoan(free)
	}
}

func freeSpare() *spare {
	for _, p := range spares.all {
		if p.borrower == nil && !p.mapping.Shared() {
			return p
		}
	}
	if len(spares.all) == maxSpares {
		return nil
	}
	m, err := pmem.Volatile().Scratch(spareBytes)
	if err != nil {
		return nil
	}
	spares.all = append(spares.all, &spare{mapping: m})
	return spares.all[len(spares.all)-1]
}

func (s *source) endLoan(p *spare) {
	if p.borrower == s {
		p.borrower = nil
		s.loans--
	}
}

func (s *source) endLoans() {
	spares.Lock()
	defer spares.Unlock()
	for _, p := range spares.all {
		s.endLoan(p)
	}
}
