package crash

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/pmem/pmemtest"
)

var (
	states    = flag.Int("states", 600, "simulated crash states to check")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

// world is a simulated disk and the actors who know what it holds.
type world struct {
	disk   *pmemtest.Simulator
	actors []*actor
}

// fork pairs another disk with the actors' present knowledge.
func (w world) fork(disk *pmemtest.Simulator) world {
	copies := make([]*actor, len(w.actors))
	for i, a := range w.actors {
		copies[i] = new(*a)
	}
	return world{disk, copies}
}

// verify starts a server on the disk, checks it, and frees the disk. If
// thorough, it also runs the offline check first, and afterwards repeats the
// requests that were under way, as a client would.
func (w world) verify(thorough bool) (err error) {
	defer func() { err = errors.Join(err, w.disk.Close()) }()
	if thorough {
		// A directory that was still being made is no directory to check.
		if err := checkDir(w.disk.Open(pmem.Options{ReadOnly: true})); err != nil && !errors.Is(err, fault.NotFound) {
			return err
		}
	}
	s, err := serve(w.disk.Open(pmem.Options{}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	retrying := w.fork(nil).actors
	if err := errors.Join(s.sweep(), settle(s.client, w.actors)); err != nil || !thorough {
		return err
	}
	for _, a := range retrying {
		if a.pending != nil && a.pending.repeatable {
			if err := a.pending.run(s.client); err != nil {
				return fmt.Errorf("repeating %q: %w", a.pending.what, err)
			}
			a.acknowledge()
		}
	}
	return settle(s.client, retrying)
}

// simulation cuts the power, in a copy, before operations on the disk and after
// acknowledgements. One of those copies goes on as the next life, so recovery
// is interrupted too, and builds on torn state.
type simulation struct {
	rand *rand.Rand
	skip func(pmemtest.Op) bool // syncs to leave out

	mu      sync.Mutex // guards the rest, and the actors' models
	now     world
	next    world
	points  int // in this life
	checked map[string]int
	err     error
}

func (s *simulation) crashPoint(where string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	s.checked[where]++
	if err := s.now.fork(s.now.disk.Crash(s.rand)).verify(s.rand.IntN(4) == 0); err != nil {
		s.err = fmt.Errorf("power loss %s: %w", where, err)
	}
	// Later points are likelier, so that datasets get to grow.
	if s.points++; s.rand.IntN(s.points) < 4 {
		if s.next.disk != nil {
			_ = s.next.disk.Close()
		}
		if s.next = s.now.fork(nil); s.rand.IntN(2) == 0 {
			s.next.disk = s.now.disk.Kill()
		} else {
			s.next.disk = s.now.disk.Crash(s.rand)
		}
	}
}

func (s *simulation) intercept(op pmemtest.Op) error {
	if s.skip != nil && s.skip(op) {
		return pmemtest.ErrSkip
	}
	// What can be torn is greatest just before a sync; the other points are a sample.
	if op.Verb == pmemtest.SyncFile || op.Verb == pmemtest.SyncDir || op.Verb == pmemtest.Rename || s.sampled() {
		s.crashPoint(activity())
	}
	return nil
}

// activities says what a goroutine is doing by a function on its stack.
var activities = [][2]string{
	{"table.Compact(", "in table compaction"},
	{"table.Purge(", "in a purge"},
	{"tables.(*Engine).edit(", "in an edit"},
	{"arrays.(*Engine).compact(", "in array compaction"},
	{"arrays.(*editor).copy(", "in a layout"},
	{").compactPartition(", "in sketch compaction"},
	{").flush(", "in a checkpoint"},
	{").freeze(", "in a checkpoint"},
	{").Rewrite(", "in a rewrite of the catalog"},
	{").Sweep(", "in a sweep"},
	{"store.Open(", "in recovery"},
	{").recover(", "in recovery"},
}

// historyActivities occur only in TestPowerLossKeepsTagsAndImportsWhole.
var historyActivities = [][2]string{{").rewriteTags(", "in a purge of tags"}, {"engine.(*Engine).Import(", "in an import"}}

func activity() string {
	stack := string(debug.Stack())
	for _, a := range slices.Concat(historyActivities, activities) {
		if strings.Contains(stack, a[0]) {
			return a[1]
		}
	}
	return "in a write"
}

func (s *simulation) sampled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rand.IntN(8) == 0
}

func (s *simulation) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *simulation) live(steps int) (err error) {
	s.now.disk.Intercept(s.intercept)
	srv, err := serve(s.now.disk.Open(pmem.Options{}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, srv.close()) }()
	o, err := observe(srv.client)
	if err != nil {
		return err
	}
	failures := make([]error, len(s.now.actors))
	var running sync.WaitGroup
	for i, a := range s.now.actors {
		running.Go(func() {
			// What a recovered server has shown counts as acknowledged.
			s.locked(func() { failures[i] = a.settle(o) })
			for n := 0; n < steps && failures[i] == nil; n++ {
				s.locked(func() { a.begin() })
				if failures[i] = a.pending.run(srv.client); failures[i] != nil {
					return
				}
				s.locked(a.acknowledge)
				if s.crashPoint("after an acknowledgement"); n%5 == 4 {
					failures[i] = srv.sweep()
				}
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

// simulate follows one disk through several lives, until about limit states
// have been checked. Seeds take turns at files and DAX, and at one actor and two.
func simulate(seed uint64, limit int, checked map[string]int, skip func(pmemtest.Op) bool, only ...move) error {
	s := &simulation{rand: rand.New(rand.NewPCG(seed, 99)), skip: skip, checked: checked}
	actors := 1 + int(seed/2%2)
	s.next = world{pmemtest.NewSimulator([]int{pmemtest.Pages, pmemtest.Words}[seed%2]), newActors(seed, actors)}
	for _, a := range s.next.actors {
		a.only = only
	}
	if seed%3 == 1 {
		s.err = age(s.next.disk)
	}
	for done := 0; done < limit && s.err == nil; done += s.points {
		s.now, s.next, s.points = s.next, world{}, 0
		err := s.live(16 / actors)
		s.err = errors.Join(s.err, err, s.now.disk.Close())
	}
	if s.next.disk != nil {
		_ = s.next.disk.Close()
	}
	return s.err
}

// age leaves the catalog's log a few commits short of a rewrite.
func age(disk *pmemtest.Simulator) error {
	c := must(catalog.OpenLocal(disk.Open(pmem.Options{})))
	ctx, filler := context.Background(), must(json.Marshal(strings.Repeat("x", 1<<20-1024)))
	err := c.Swap(ctx, catalog.Record{Key: "filler"}.Put(filler))
	return errors.Join(err, c.Swap(ctx, must(c.Get(ctx, "filler")).Delete()), c.Close())
}

func total(checked map[string]int) (n int) {
	for _, count := range checked {
		n += count
	}
	return n
}

func TestPowerLoss(t *testing.T) {
	if testing.Short() {
		t.Skip("the simulated disk is the same everywhere")
	}
	mappings, _ := pmem.Live()
	checked := map[string]int{}
	for seed := *firstSeed; total(checked) < *states; seed++ {
		if err := simulate(seed, min(*states/4, 1000), checked, nil); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	t.Logf("%d crash states: %v", total(checked), checked)
	for _, a := range activities {
		if *states >= 10_000 && checked[a[1]] == 0 {
			t.Errorf("the power never failed %s", a[1])
		}
	}
	if after, _ := pmem.Live(); after != mappings {
		t.Errorf("%d mappings leaked", after-mappings)
	}
}

func TestPowerLossLeavesLayoutsInAgreement(t *testing.T) {
	if testing.Short() {
		t.Skip("the simulated disk is the same everywhere")
	}
	checked := map[string]int{}
	for seed := range uint64(3) {
		if err := simulate(seed, 50, checked, nil, setLayouts, commitArrays, resizeArray, writeBoxes, writeStaged); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if checked["in a layout"] == 0 {
		t.Errorf("the power never failed in a layout: %v", checked)
	}
}

func TestPowerLossFindsARemovedSync(t *testing.T) {
	if testing.Short() {
		t.Skip("the simulated disk is the same everywhere")
	}
	for _, site := range []struct {
		function string
		verb     pmemtest.Verb
		file     string
	}{
		{"segment.(*Writer).Finish", pmemtest.SyncFile, ""},
		{"store.(*Tx).sync", pmemtest.SyncDir, ""},
		{"wal.(*Log).write", pmemtest.SyncFile, "catalog"},
		{"wal.(*Log).write", pmemtest.SyncFile, "sketchlog"},
		{"wal.(*Log).replace", pmemtest.SyncFile, ""},
		{"wal.(*Log).replace", pmemtest.SyncDir, ""},
		{"store.writeFormat", pmemtest.SyncFile, ""},
	} {
		skip := func(op pmemtest.Op) bool {
			return op.Verb == site.verb && strings.Contains(op.Name, site.file) && strings.HasSuffix(callerOfSync(), site.function)
		}
		var err error
		checked := map[string]int{}
		for seed := uint64(0); seed < 50 && err == nil; seed++ {
			err = simulate(seed, 1, checked, skip)
		}
		if err == nil || !strings.Contains(err.Error(), "power loss") {
			t.Errorf("without %v: %v", site, err)
			continue
		}
		t.Logf("without %v, state %d fails: %.150v", site, total(checked), err)
	}
}

// callerOfSync names the function that called the Sync now being intercepted.
func callerOfSync() string {
	pcs := make([]uintptr, 32)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs)])
	inSync := false
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		isSync := strings.HasSuffix(frame.Function, ").Sync")
		if inSync && !isSync {
			return frame.Function
		}
		inSync = isSync
	}
	return ""
}

// failing returns a world with some data, and its server, on a disk that has
// fail decide the fate of each operation once it is armed.
func failing(t *testing.T, seed uint64, fail func(pmemtest.Op) error) (world, *server) {
	w := world{pmemtest.NewSimulator(pmemtest.Pages), newActors(seed, 1)}
	s, err := serve(w.disk.Open(pmem.Options{}))
	ok(t, err)
	for range 20 {
		ok(t, w.actors[0].act(s.client))
	}
	w.disk.Intercept(fail)
	return w, s
}

func expectUnavailable(t *testing.T, err error, reason string) {
	t.Helper()
	if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want UNAVAILABLE with %q", err, reason)
	}
}

// Space comes and goes at random, so that every allocation gets to fail.
func TestFullDiskChangesNothingAndPasses(t *testing.T) {
	var full atomic.Bool
	var allocations atomic.Uint64
	w, s := failing(t, *firstSeed, func(op pmemtest.Op) error {
		if (op.Grows || op.Verb == pmemtest.Create) && full.Load() && rand.NewPCG(allocations.Add(1), 0).Uint64()%8 == 0 {
			return syscall.ENOSPC
		}
		return nil
	})
	a, refused := w.actors[0], 0
	for n := range *states / 2 {
		full.Store(true)
		if err := a.act(s.client); err != nil {
			expectUnavailable(t, err, "disk is full")
			a.pending = nil
			ok(t, settle(s.client, w.actors))
			refused++
		}
		if full.Store(false); n%10 == 0 {
			ok(t, errors.Join(s.sweep(), w.fork(w.disk.Crash(a.rand)).verify(true)))
		}
	}
	t.Logf("%d of %d requests were refused", refused, *states/2)
	if refused == 0 {
		t.Fatal("no request met the full disk")
	}
	ok(t, errors.Join(settle(s.client, w.actors), s.close(), w.verify(true)))
}

func TestFailedSyncStopsWritesButNotReads(t *testing.T) {
	for n := range uint64(*states / 25) {
		var syncs atomic.Uint64
		w, s := failing(t, *firstSeed+n, func(op pmemtest.Op) error {
			if slices.Contains([]pmemtest.Verb{pmemtest.SyncFile, pmemtest.SyncDir}, op.Verb) && syncs.Add(1) == 1+n%40 {
				return syscall.EIO // once: a retry would succeed
			}
			return nil
		})
		a := w.actors[0]
		var err error
		for err == nil {
			err = a.act(s.client)
		}
		expectUnavailable(t, err, "input/output error")
		expectUnavailable(t, s.action("hll.create", request{"name": "new"}, nil), "writes are refused")
		_ = s.sweep() // must not remove what the commit in doubt needs
		ok(t, settle(s.client, w.fork(nil).actors))
		ok(t, s.close())
		ok(t, w.fork(w.disk.Crash(a.rand)).verify(true))

		// A restart without a reboot sees writes that the disk never got.
		w.disk.Intercept(nil)
		s, err = serve(w.disk.Open(pmem.Options{}))
		ok(t, err)
		ok(t, settle(s.client, w.actors))
		for range 5 {
			ok(t, a.act(s.client))
		}
		ok(t, errors.Join(w.fork(w.disk.Crash(a.rand)).verify(true), s.close(), w.disk.Close()))
	}
}
