package crash

import (
	"flag"
	"testing"

	"github.com/flightd/flightd/internal/pmem"
)

// tests/dax resets its machine between these two tests, without a sync. That
// loses whatever the kernel had not stored, which the simulator only assumes.
var resetDir = flag.String("reset-dir", "", "a directory that outlives a reset of the machine")

const resetSteps = 150

func serveResetDir(t *testing.T) (*server, *actor) {
	if *resetDir == "" {
		t.Skip("make test-dax runs this")
	}
	s, err := serve(must(pmem.Open(*resetDir, pmem.Options{RequireDAX: true})))
	ok(t, err)
	return s, newActors(*firstSeed, 1)[0]
}

func TestBeforeReset(t *testing.T) {
	s, a := serveResetDir(t) // never closed, since that would sync
	for range resetSteps {
		ok(t, a.act(s.client))
	}
}

func TestAfterReset(t *testing.T) {
	s, a := serveResetDir(t)
	for range resetSteps {
		a.begin()
		a.acknowledge()
	}
	ok(t, settle(s.client, []*actor{a}))
	ok(t, s.close())
	ok(t, checkDir(must(pmem.Open(*resetDir, pmem.Options{ReadOnly: true}))))
}
