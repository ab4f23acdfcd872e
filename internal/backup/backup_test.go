package backup

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/pmem/pmemtest"
	"github.com/flightd/flightd/internal/store"
)

// write stores a reply with a piece "x" for each name, and returns the files left.
func write(t *testing.T, sim *pmemtest.Simulator, names ...string) ([]string, error) {
	schema, err := engine.BackupSchema.Arrow()
	if err != nil {
		t.Fatal(err)
	}
	var records []arrow.Record
	for _, name := range names {
		piece := arrowipc.Binaries([]int32{0, 1}, []byte("x"))
		records = append(records, arrowipc.NewBatch(engine.BackupSchema, arrowipc.Strings(name), piece).Record(schema))
	}
	dir := sim.Open(pmem.Options{})
	err = Write(dir, nil, client.Seq(records...), func(int64) {})
	left, _ := dir.List()
	return left, errors.Join(err, sim.Close())
}

func TestABadReplyLeavesNothing(t *testing.T) {
	for _, names := range [][]string{
		{},
		{"a", "b"},
		{"a", "b", "a", store.FormatFile},
		{"a", store.FormatFile, "b"},
		{"../a", store.FormatFile},
		{"a/b", store.FormatFile},
		{"", store.FormatFile},
	} {
		if left, err := write(t, pmemtest.NewSimulator(pmemtest.Pages), names...); err == nil || len(left) > 0 {
			t.Errorf("%q gave %v, and left %q", names, err, left)
		}
	}
}

func TestACopyWithItsFormatFileIsWholeAfterPowerLoss(t *testing.T) {
	sim, r := pmemtest.NewSimulator(pmemtest.Pages), rand.New(rand.NewPCG(1, 1))
	sim.Intercept(func(pmemtest.Op) error {
		for range 30 {
			crashed := sim.Crash(r)
			dir := crashed.Open(pmem.Options{})
			names, _ := dir.List()
			var contents []string
			for _, name := range names {
				m, _ := dir.Map(name)
				contents = append(contents, name+"="+string(m.Bytes()))
				m.Release()
			}
			if got := strings.Join(contents, " "); slices.Contains(names, store.FormatFile) && got != "FORMAT=x a=xx b=x" {
				t.Errorf("the copy looks finished, and has %q", got)
			}
			_ = crashed.Close()
		}
		return nil
	})
	if left, err := write(t, sim, "a", "a", "b", store.FormatFile); err != nil || len(left) != 3 {
		t.Fatal(left, err)
	}
}
