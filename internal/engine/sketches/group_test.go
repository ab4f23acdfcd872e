package sketches

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/store/sketch"
)

// slowSlot records writes, each of which lasts until the test gives its outcome.
type slowSlot struct {
	addGroups
	writes   []addArgs
	outcomes chan error
}

func newSlowSlot() *slowSlot {
	s := &slowSlot{outcomes: make(chan error)}
	s.open = map[sketch.Ref]*addGroup{}
	s.write = func(_ context.Context, a addArgs) error {
		s.writes = append(s.writes, a)
		return <-s.outcomes
	}
	return s
}

// start adds one item to a key of the partition with the same number.
func (s *slowSlot) start(ctx context.Context, key int32) chan error {
	share, result := addArgs{coupons: []hllcore.Coupon{hllcore.Coupon(100 + key)}}, make(chan error, 1)
	share.keys.Ints, share.Stretches = []int64{int64(key)}, []sketch.Stretch{{Partition: key, End: 1}}
	go func() { result <- s.add(ctx, share) }()
	synctest.Wait()
	return result
}

func TestAddsThatWaitGoAsOneAndShareItsOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, full := newSlowSlot(), errors.New("full")
		first, second, third := s.start(t.Context(), 1), s.start(t.Context(), 2), s.start(t.Context(), 3)
		s.outcomes <- nil
		if synctest.Wait(); <-first != nil || len(second)+len(third) > 0 {
			t.Fatal("only the first add is durable so far")
		}
		s.outcomes <- full
		if !errors.Is(<-second, full) || !errors.Is(<-third, full) {
			t.Error("a failed group was acknowledged")
		}
		want := addArgs{coupons: []hllcore.Coupon{102, 103}}
		want.keys.Ints, want.Stretches = []int64{2, 3}, []sketch.Stretch{{Partition: 2, End: 1}, {Partition: 3, End: 2}}
		if len(s.writes) != 2 || !reflect.DeepEqual(s.writes[1], want) {
			t.Errorf("the writes are %+v", s.writes)
		}
	})
}

func TestAnAddOutlivesTheCallThatLedItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlowSlot()
		ctx, cancel := context.WithCancel(t.Context())
		first, leader, follower := s.start(t.Context(), 1), s.start(ctx, 2), s.start(t.Context(), 3)
		if cancel(); !errors.Is(<-leader, context.Canceled) {
			t.Error("the cancelled add was acknowledged")
		}
		s.outcomes <- nil
		s.outcomes <- nil
		if <-first != nil || <-follower != nil || !slices.Equal(s.writes[1].keys.Ints, []int64{3}) {
			t.Errorf("the writes are %+v", s.writes)
		}
	})
}
