// Package budget bounds a server's heap. It cuts one figure into shares, so that no
// use of memory can wait for another's, and has the pool from which work reserves.
package budget

import (
	"cmp"

	"github.com/dustin/go-humanize"

	"github.com/flightd/flightd/internal/fault"
)

// Limits are those that the budget sets, unless a user has. Sizes are in bytes.
type Limits struct {
	// Total bounds everything together.
	Total int64
	// Compute is shared by joins, reductions and roll-ups.
	Compute int64
	// Sketches is the recent writes of all sketch sets.
	Sketches int64
	// Message, Decoded and Unanswered bound one message, one batch, and the input of
	// one exchange whose client is not reading.
	Message, Decoded, Unanswered int64
	Calls                        int
}

// Shares is a budget cut up.
type Shares struct {
	Limits
	// Window is what gRPC buffers of each call's input.
	Window int64
	// Received is the messages of all calls, and Batches what is made of them.
	Received, Batches int64
	// Statistics is the cached minimum and maximum of the batches that filters have read.
	Statistics int64
}

// Ceilings are the limits of a server with memory to spare, or with no budget.
var Ceilings = Limits{Compute: 1 << 30, Sketches: 256 << 20, Message: 1 << 30, Decoded: 2 << 30, Unanswered: 256 << 20, Calls: 1024}

const (
	// Least is the smallest budget.
	Least = 64 << 20
	// callBytes is the budget for which one call is allowed.
	callBytes            = 2 << 20
	minWindow, maxWindow = 64 << 10, 4 << 20
	minInput             = 4 << 20
)

const minStatistics = 256 << 10

// Divide cuts up set.Total, or else a default, which the other limits that are set may raise.
func Divide(set Limits, fallback int64) (Shares, error) {
	total := cmp.Or(set.Total, max(fallback, Least))
	if total < Least {
		return Shares{}, fault.Invalid.Errorf("the budget of memory is %s, and must be at least %s", size(total), size(Least))
	}
	s := Shares{
		Total:    total,
		Compute:  cmp.Or(set.Compute, min(Ceilings.Compute, total/6)),
		Sketches: cmp.Or(set.Sketches, min(Ceilings.Sketches, total/8)),
		Calls:    cmp.Or(set.Calls, int(min(int64(Ceilings.Calls), total/callBytes))),
	}
	s.Window = min(max(total/4/int64(s.Calls), minWindow), maxWindow)
	// An eighth is for what calls hold without asking: small messages, and a reply each.
	// Pools have a reserve beyond their limits, and arrays have half as much again as
	// the computations' to combine results and buffer chunks.
	fixed := int64(s.Calls)*s.Window + total/8 + s.Sketches + s.Compute*13/8
	needReceived, needBatches := max(set.Message, set.Unanswered*4/3, minInput), max(set.Decoded, minInput)
	// Statistics are only a cache, so they shrink before the limits that are set do.
	s.Statistics = min(total/32, max(total-fixed-(needReceived+needBatches+8)*9/8, minStatistics))
	fixed += s.Statistics
	input := (total - fixed) * 8 / 9
	if need := needReceived + needBatches; input < need {
		if input, s.Total = need, fixed+need*9/8; set.Total != 0 {
			return s, fault.Invalid.Errorf("the budget of memory is %s, and the other limits that are set need about %s; raise it, or lower them",
				size(total), size(s.Total))
		}
	}
	s.Received = min(max(input/2, needReceived), input-needBatches)
	s.Batches = input - s.Received
	s.Message = cmp.Or(set.Message, min(Ceilings.Message, s.Received))
	s.Decoded = cmp.Or(set.Decoded, min(Ceilings.Decoded, s.Batches))
	s.Unanswered = cmp.Or(set.Unanswered, min(Ceilings.Unanswered, s.Received/2))
	return s, nil
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
