package budget

import (
	"cmp"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightd/flightd/internal/fault"
)

func TestSharesFitTheBudgetAndKeepWhatIsSet(t *testing.T) {
	for _, set := range []Limits{{}, {Compute: 8 << 30}, {Message: 3 << 30, Decoded: 4 << 30}, {Sketches: 2 << 30, Unanswered: 1 << 30, Calls: 100_000}} {
		for _, fallback := range []int64{1, 512 << 20, 12 << 30} {
			s, err := Divide(set, fallback)
			used := int64(s.Calls)*s.Window + s.Statistics + s.Sketches + s.Compute + s.Received + s.Batches
			kept := Limits{s.Total, cmp.Or(set.Compute, s.Compute), cmp.Or(set.Sketches, s.Sketches), cmp.Or(set.Message, s.Message),
				cmp.Or(set.Decoded, s.Decoded), cmp.Or(set.Unanswered, s.Unanswered), cmp.Or(set.Calls, s.Calls)}
			if err != nil || used > s.Total || s.Total < fallback || s.Limits != kept || s.Message > s.Received || s.Decoded > s.Batches {
				t.Errorf("%+v of %d gave %+v, %v", set, fallback, s, err)
			}
		}
	}
	roomy := Ceilings
	roomy.Total = 12 << 30
	if s, _ := Divide(Limits{}, roomy.Total); s.Limits != roomy {
		t.Errorf("a large machine has %+v", s)
	}
	if _, err := Divide(Limits{Total: 1 << 30, Compute: 1 << 30}, 0); !errors.Is(err, fault.Invalid) {
		t.Errorf("limits that cannot fit gave %v", err)
	}
}

func TestASmallReservationPassesALargeOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(3200)
		release, _ := p.Reserve(t.Context(), 3200)
		go func() { _, _ = p.Reserve(t.Context(), 1000) }()
		time.Sleep(time.Minute)
		if _, err := p.Reserve(t.Context(), 100); err != nil {
			t.Error(err)
		}
		if first, second := p.Starved(time.Minute), p.Starved(time.Minute); !first || second {
			t.Errorf("two holders were told %v and %v", first, second)
		}
		release()
		if synctest.Wait(); p.Wanted() {
			t.Error("the large one still waits")
		}
	})
}
