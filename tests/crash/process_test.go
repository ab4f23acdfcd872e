package crash

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/pmem"
)

var rounds = flag.Int("rounds", 6, "times to kill the server")

func TestKill(t *testing.T) {
	data, actors, r := t.TempDir(), newActors(*firstSeed, 4), rand.New(rand.NewPCG(*firstSeed, 99))
	var acknowledged atomic.Int64
	committed := 0
	for round := 0; ; round++ {
		p := start(t, data)
		o, err := observe(p.client)
		ok(t, err)
		for _, a := range actors {
			if len(o.differences(a.prefix, a.model)) > 0 {
				committed++
			}
			if err := a.settle(o); err != nil {
				t.Fatalf("round %d: %v", round, err)
			}
		}
		if round == *rounds {
			break
		}

		var killing atomic.Bool
		var running sync.WaitGroup
		due, target := make(chan struct{}, len(actors)), acknowledged.Load()+1+r.Int64N(150)
		for _, a := range actors {
			running.Go(func() {
				err := a.act(p.client)
				for ; err == nil; err = a.act(p.client) {
					if acknowledged.Add(1) == target {
						due <- struct{}{}
					}
				}
				if !killing.Load() {
					t.Errorf("round %d: %v", round, err)
					due <- struct{}{}
				}
			})
		}
		<-due
		time.Sleep(time.Duration(r.Int64N(int64(5 * time.Millisecond))))
		killing.Store(true)
		log := p.kill()
		if running.Wait(); t.Failed() || strings.Contains(log, "level=ERROR") || strings.Contains(log, "goroutine ") {
			t.Fatalf("round %d:\n%s", round, log)
		}
		if round%5 == 0 {
			expectExit(t, 0, []string{"no damage"}, "check", "--data", data)
		}
	}
	t.Logf("%d kills after %d acknowledged requests; of %d that were cut off, %d had committed",
		*rounds, acknowledged.Load(), *rounds*len(actors), committed)
}

// One actor's requests follow each other, so a copy of one instant must equal
// one of its models in all datasets at once.
func TestBackupUnderLoadRestores(t *testing.T) {
	p, a := start(t, t.TempDir()), newActors(*firstSeed, 1)[0]
	for range 100 {
		ok(t, a.act(p.client))
	}
	for range max(2, *rounds/10) {
		history, stop := []model{a.model}, make(chan struct{})
		var running sync.WaitGroup
		running.Go(func() {
			for {
				select {
				case <-stop:
					return
				default:
				}
				if err := a.act(p.client); err != nil {
					t.Error(err)
					return
				}
				history = append(history, a.model)
			}
		})
		target := filepath.Join(t.TempDir(), "copy")
		out, code := flightd(t, "backup", "--server", p.address, target)
		close(stop)
		if running.Wait(); code != 0 || !strings.Contains(out, "no damage") {
			t.Fatalf("backup exited with %d:\n%s", code, out)
		}
		expectExit(t, 1, []string{"empty directory"}, "backup", "--server", p.address, target)

		restored := start(t, target)
		o, err := observe(restored.client)
		ok(t, err)
		at := slices.IndexFunc(history, func(m model) bool { return len(o.differences("", m)) == 0 })
		if at < 0 {
			t.Fatalf("the copy is none of the %d states of its time: %q", len(history), o.differences("", history[0]))
		}
		heir := &actor{prefix: a.prefix, rand: a.rand, model: history[at]}
		for range 20 {
			ok(t, heir.act(restored.client))
		}
		ok(t, settle(restored.client, []*actor{heir}))
		restored.kill()
	}
}

// smallDisk returns a filesystem that the test may fill. To get a tmpfs, it runs
// the test again in a mount namespace of its own, and then returns "".
func smallDisk(t *testing.T) string {
	const inside = "FLIGHTD_TEST_TMPFS"
	if dir := os.Getenv(inside); dir != "" {
		return dir
	} else if os.Getenv("FLIGHTD_TEST_DAX") != "" {
		return t.TempDir()
	}
	dir := t.TempDir()
	withTmpfs := func(args ...string) *exec.Cmd {
		script := `mount -t tmpfs -o size=32m tmpfs "$0" && exec "$@"`
		return exec.Command("unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", script, dir}, args...)...)
	}
	if out, err := withTmpfs("true").CombinedOutput(); err != nil {
		t.Skipf("cannot mount a tmpfs in a user namespace: %v: %s", err, out)
	}
	cmd := withTmpfs(must(os.Executable()), "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"="+dir, "FLIGHTD_BINARY="+binary())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	return ""
}

// fill takes all the free space that there is.
func fill(ballast *pmem.Writer) {
	for step := int64(1 << 30); step >= 512; {
		if ballast.Resize(ballast.Size()+step) != nil {
			step /= 2
		}
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	err := try()
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); err = try() {
		time.Sleep(20 * time.Millisecond)
	}
	ok(t, err)
}

func TestFullFilesystem(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	data := filepath.Join(disk, "data")
	p, actors := start(t, data), newActors(*firstSeed, 1)
	a := actors[0]
	for range 60 {
		ok(t, a.act(p.client))
	}
	putLarge := func(name string, bytes int) error {
		one := arrowipc.Numbers([]int64{1})
		b := arrowipc.NewBatch(tableSchema, one, one, lists(make([]int64, 64<<10)))
		_, err := p.put("table.put", request{"name": name, "mode": "overwrite"}, slices.Repeat([]*arrowipc.Batch{b}, bytes>>19)...)
		return err
	}
	ok(t, putLarge("large", 8<<20))
	ballast := must(must(pmem.Open(disk, pmem.Options{})).Create("ballast"))
	defer func() { ok(t, ballast.Close()) }()

	refused := 0
	for n := range 60 {
		if fill(ballast); n == 30 {
			p.kill()
			p = start(t, data)
		}
		if err := a.act(p.client); err != nil {
			expectUnavailable(t, err, "disk is full")
			a.pending = nil
			refused++
		}
	}
	if refused == 0 {
		t.Fatal("no request met the full disk")
	}
	fill(ballast)
	expectUnavailable(t, putLarge("more", 4<<20), "disk is full")
	ok(t, settle(p.client, actors))

	// Dropping is the way out.
	ok(t, p.action("drop", request{"name": "large"}, nil))
	eventually(t, func() error { return putLarge("more", 4<<20) })
	for range 10 {
		ok(t, a.act(p.client))
	}
	ok(t, settle(p.client, actors))
	if log := p.kill(); strings.Contains(log, "goroutine ") {
		t.Fatal(log)
	}
	expectExit(t, 0, []string{"no damage"}, "check", "--data", data)
}
