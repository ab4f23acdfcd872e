//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/flightd/flightd/internal/protocol"
)

var (
	seed     = flag.Uint64("seed", 1, "fixes the faults and the calls")
	duration = flag.Duration("for", 25*time.Second, "how long to start faults for")
	only     = flag.String("only", "", "start only the faults whose names contain this")
)

func TestFaults(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	w := &workload{rig: newRig(t, 4), began: time.Now()}
	w.create()
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i, kind := range []int{0, 0, 1, 2, 3, 3, 3} {
		clients.Go(func() { w.run(ctx, kind, rand.New(rand.NewPCG(*seed, uint64(1+i)))) })
	}

	n := nemesis{workload: w, Rand: rand.New(rand.NewPCG(*seed, 0))}
	var pending []int // every fault has its turn before any has another
	for end := time.Now().Add(*duration); time.Now().Before(end) && !t.Failed(); pending = pending[1:] {
		if len(pending) == 0 {
			pending = n.Perm(len(faults))
		}
		f, victim := faults[pending[0]], w.nodes[n.IntN(len(w.nodes))]
		if !strings.Contains(f.name, *only) {
			continue
		}
		n.progress()
		t.Logf("%s: %s, with %s", time.Now().Format(time.TimeOnly), f.name, victim.name)
		f.run(n, victim)
		w.awaitHealth()
	}
	stop()
	clients.Wait()

	for _, through := range w.nodes { // each reads its own copies first
		w.readAll(through)
	}
	w.check()
	t.Logf("seed %d: %d calls, %d of them commits", *seed, len(w.history), w.values.Load())
}

func TestTheModelRefusesLostAndStaleValues(t *testing.T) {
	for _, calls := range [][]call{
		{{"table", "append", 1}, {"table", "append", 2}, {"table", "read", digest(0, 1)}},
		{{"table", "append", 1}, {"table", "read", digest(digest(0, 1), 1)}},
		{{"array", "write", 1}, {"array", "write", 2}, {"array", "read", 1}},
		{{"block", "send", 1}, {"block", "write", 1}, {"block", "estimate", 0}},
		{{"block", "send", 1}, {"block", "estimate", 2}},
	} {
		var history []porcupine.Operation
		for i, c := range calls {
			history = append(history, porcupine.Operation{Input: c, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if !porcupine.CheckOperations(model, history[:len(history)-1]) || porcupine.CheckOperations(model, history) {
			t.Errorf("only the last of %v should be refused", calls)
		}
	}
}

// nemesis makes things go wrong. No fault destroys the last copy of anything, and each
// ends with what the runbook says.
type nemesis struct {
	*workload
	*rand.Rand
}

var faults = []struct {
	name string
	run  func(nemesis, *node)
}{
	{"kill", func(n nemesis, v *node) { n.restart(v, syscall.SIGKILL) }},
	{"stop", func(n nemesis, v *node) { n.restart(v, syscall.SIGTERM) }},
	{"kill all", func(n nemesis, _ *node) { n.whileAllAreDown(func() {}) }},
	{"pause", nemesis.pause},
	{"partition", nemesis.partition},
	{"slow links", func(n nemesis, _ *node) { n.addLatency(n.linger) }},
	{"old directory", nemesis.oldDirectory},
	{"new disk", nemesis.newDisk},
	{"damage", nemesis.damage},
	{"full disk", nemesis.fillDisk},
	{"kill etcd", func(n nemesis, _ *node) { n.restartEtcd(n.linger) }},
	{"rewind etcd", func(n nemesis, v *node) {
		restore := n.etcd.snapshot(n.TempDir())
		n.progress()
		n.loseEtcd(v, restore)
	}},
	{"empty etcd", func(n nemesis, v *node) { n.loseEtcd(v, n.etcd.wipe) }},
	{"slow empty etcd", func(n nemesis, v *node) { n.addLatency(func() { n.loseEtcd(v, n.etcd.wipe) }) }},
	{"backup", nemesis.backup},
}

// progress waits for commits and other calls to go through.
func (n nemesis) progress() {
	values, calls := n.values.Load(), n.calls()
	n.eventually("the clients' progress", func(context.Context) error {
		if n.values.Load() < values+10 || n.calls() < calls+40 {
			return errors.New("too few calls")
		}
		return nil
	})
}

// linger is as likely to outlast a lease as not.
func (n nemesis) linger() { time.Sleep(time.Duration(n.Int64N(int64(2 * lease)))) }

func (n nemesis) either() bool { return n.IntN(2) == 0 }

func (n nemesis) restart(v *node, s syscall.Signal) {
	v.end(s)
	n.linger()
	n.start(v)
}

func (n nemesis) whileAllAreDown(do func()) {
	for _, v := range n.nodes {
		v.signal(syscall.SIGKILL)
	}
	for _, v := range n.nodes {
		v.end(syscall.SIGKILL)
	}
	do()
	for _, i := range n.Perm(len(n.nodes)) {
		n.start(n.nodes[i])
		if n.IntN(4) == 0 {
			n.linger()
		}
	}
}

func (n nemesis) pause(v *node) {
	v.signal(syscall.SIGSTOP)
	n.linger()
	v.signal(syscall.SIGCONT)
}

// partition cuts a node off from its peers' calls, from etcd, or both. Clients still reach it.
func (n nemesis) partition(v *node) {
	cuts := 1 + n.IntN(3)
	v.in.cut.Store(cuts&1 != 0)
	v.out.cut.Store(cuts&2 != 0)
	n.linger()
	v.in.cut.Store(false)
	v.out.cut.Store(false)
}

// addLatency runs do while a round trip takes 300 to 500 ms to etcd, and up to 100 ms to a peer.
func (n nemesis) addLatency(do func()) {
	for _, v := range n.nodes {
		v.out.delay.Store(int64(150*time.Millisecond) + n.Int64N(int64(100*time.Millisecond)))
		v.in.delay.Store(n.Int64N(int64(50 * time.Millisecond)))
	}
	do()
	for _, v := range n.nodes {
		v.out.delay.Store(0)
		v.in.delay.Store(0)
	}
}

func (n nemesis) oldDirectory(v *node) {
	restore := v.snapshot(n.TempDir())
	n.progress()
	n.awaitHealth()
	if n.either() {
		n.whileAllAreDown(restore)
	} else {
		v.end(syscall.SIGKILL)
		restore()
		n.start(v)
	}
	n.awaitHealth()
	n.act(v, "cluster.repair", nil, nil)
}

func (n nemesis) newDisk(v *node) {
	v.end(syscall.SIGKILL)
	v.wipe()
	n.start(v)
	n.awaitHealth()
	n.act(v, "cluster.repair", nil, nil)
}

// damage spoils files on the disk, and not the pages of them that the node has verified.
func (n nemesis) damage(v *node) {
	stopped := n.either()
	if stopped {
		v.end(syscall.SIGTERM)
	} else {
		v.signal(syscall.SIGSTOP)
		must(syscall.Wait4(v.cmd.Process.Pid, nil, syscall.WUNTRACED, nil))
	}
	paths := slices.Concat(must(filepath.Glob(v.data+"/*.seg")), must(filepath.Glob(v.data+"/local/*.seg")))
	if stopped {
		paths = append(paths, must(filepath.Glob(v.data+"/local/*.sketchlog"))...)
	}
	spoiled, rng := map[string][]byte{}, rand.New(rand.NewPCG(n.Uint64(), 0))
	for _, path := range paths {
		if data := must(os.ReadFile(path)); len(data) > 0 && rng.IntN(2) == 0 {
			at := rng.IntN(len(data))
			if filepath.Ext(path) != ".seg" { // most of a log is unused
				at %= 64
			}
			data[at] ^= 1
			must(0, errors.Join(os.Remove(path), os.WriteFile(path, data, 0o600)))
			spoiled[path] = data
		}
	}
	if stopped {
		n.start(v)
	} else {
		v.signal(syscall.SIGCONT)
	}
	for path, data := range spoiled {
		n.eventually("healing", func(context.Context) error {
			if now, _ := os.ReadFile(path); bytes.Equal(now, data) && filepath.Ext(path) == ".seg" {
				return fmt.Errorf("%s is still damaged", path)
			}
			return nil
		})
	}
	n.act(v, "cluster.repair", nil, nil)
}

func (n nemesis) fillDisk(v *node) {
	path := filepath.Join(filepath.Dir(v.data), "ballast")
	ballast, zeros := must(os.Create(path)), make([]byte, 1<<20)
	for err := error(nil); err == nil; {
		_, err = ballast.Write(zeros)
	}
	n.linger()
	drain := n.either()
	if drain {
		n.act(n.nodes[0], "cluster.drain", protocol.Drain{Node: v.uri()}, nil)
		n.progress()
	}
	must(0, errors.Join(ballast.Close(), os.Remove(path)))
	if drain {
		n.act(v, "cluster.drain", protocol.Drain{Node: v.uri(), Undo: true}, nil)
	}
}

func (n nemesis) restartEtcd(meanwhile func()) {
	n.etcd.end(syscall.SIGKILL)
	meanwhile()
	n.startEtcd()
}

func (n nemesis) loseEtcd(v *node, lose func()) {
	if n.either() {
		n.whileAllAreDown(func() { n.restartEtcd(lose) })
	} else {
		n.restartEtcd(lose)
	}
	n.linger()
	n.recoveries.Add(1)
	defer n.recoveries.Add(1)
	var result protocol.Recovered
	n.act(v, "cluster.recover", nil, &result)
	if result.Datasets != 3 || len(result.Lost)+len(result.Diverged) > 0 {
		n.Errorf("the recovery gave %+v", result)
	}
}

// backup takes one under load, which also checks it.
func (n nemesis) backup(v *node) {
	dir := n.TempDir()
	if out, err := exec.Command(v.args[0], "backup", dir, "--server", v.address).CombinedOutput(); err != nil && !bytes.Contains(out, []byte("UNAVAILABLE")) {
		n.Errorf("the backup failed: %s", out)
	}
	must(0, os.RemoveAll(dir))
}
