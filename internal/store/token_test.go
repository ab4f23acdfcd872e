package store

import (
	"testing"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

func TestFindCommitReportsOrAbortsAToken(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	appendRow := func(name, token, row string) (Result, error) {
		return write(t, s, Update{Name: name, Mode: Append, Token: token}, 0, row)
	}
	expectNoCommit := func(token string, abort bool) {
		t.Helper()
		if result := must(s.FindCommit(t.Context(), "t", token, abort)); result != nil {
			t.Errorf("token %q has the commit %+v, expected none", token, *result)
		}
	}
	expectNoCommit("first", false)
	committed := must(appendRow("t", "first", "a"))
	must(appendRow("t", "second", "b"))
	if found := must(s.FindCommit(t.Context(), "t", "first", true)); found == nil || *found != committed {
		t.Errorf("found %+v, expected %+v", found, committed)
	}

	expectNoCommit("late", true)
	expectNoCommit("late", true)
	_, err := appendRow("t", "late", "z")
	expectClass(t, err, fault.Conflict)
	expect(t, s, Ref{Name: "t"}, "a", "b")
	must(appendRow("other", "late", "c"))
}
