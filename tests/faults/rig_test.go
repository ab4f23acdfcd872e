//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/protocol"
)

const (
	lease = 2 * time.Second
	// patience is how long anything may take on a busy machine.
	patience = 2 * time.Minute
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// inNamespace reports whether the test may mount disks. If not, it runs the test again
// where it may.
func inNamespace(t *testing.T) bool {
	const inside = "FLIGHTD_TEST_NAMESPACE"
	if os.Getenv(inside) != "" {
		return true
	}
	binary := os.Getenv("FLIGHTD_BINARY")
	if binary == "" {
		binary = filepath.Join(t.TempDir(), "flightd")
		if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/flightd").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	// Its processes all end with it, since it is the first of their namespace.
	cmd := exec.Command("unshare", "--map-root-user", "--mount", "--pid", "--kill-child", must(os.Executable()),
		"-test.run", "^"+t.Name()+"$", "-test.v", fmt.Sprint("-seed=", *seed), fmt.Sprint("-for=", *duration), "-only="+*only)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1", "FLIGHTD_BINARY="+binary), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	return false
}

// link is a relay on loopback that can add latency, or fall silent as a cut network does.
type link struct {
	address string
	cut     atomic.Bool
	// delay is the time.Duration that is added in each direction.
	delay atomic.Int64
}

func newLink(target string) *link {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	l := &link{address: listener.Addr().String()}
	go func() {
		for {
			near := must(listener.Accept())
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			go l.pump(near, far)
			go l.pump(far, near)
		}
	}()
	return l
}

func (l *link) pump(from, to net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	// Reading ahead lets the delays of consecutive chunks overlap.
	chunks := make(chan chunk, 64)
	go func() {
		defer close(chunks)
		for buffer, err := make([]byte, 32<<10), error(nil); err == nil; {
			var n int
			n, err = from.Read(buffer)
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(l.delay.Load()))}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		for l.cut.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close() // which ends the reader
		}
	}
	_, _ = from.Close(), to.Close()
}

// reserveAddress returns an address whose port no outgoing connection will take while
// its process is down.
func reserveAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(10_000))
		if reserved[address] {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			reserved[address] = true
			return must(address, listener.Close())
		}
	}
}

var reserved = map[string]bool{}

// process is etcd or a node.
type process struct {
	name, data, log string
	args            []string
	cmd             *exec.Cmd
}

func (p *process) launch() {
	log := must(os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	p.cmd = exec.Command(p.args[0], p.args[1:]...)
	p.cmd.Stderr = log
	must(0, errors.Join(p.cmd.Start(), log.Close()))
}

func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) end(s syscall.Signal) {
	p.signal(s)
	_ = p.cmd.Wait()
}

func (p *process) logged() string { return string(must(os.ReadFile(p.log))) }

// snapshot copies the directory as a crash would leave it, and returns what puts that back.
func (p *process) snapshot(to string) (restore func()) {
	p.signal(syscall.SIGSTOP)
	must(syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil))
	must(0, os.CopyFS(to, os.DirFS(p.data)))
	p.signal(syscall.SIGCONT)
	return func() {
		p.wipe()
		must(0, errors.Join(os.Mkdir(p.data, 0o700), os.CopyFS(p.data, os.DirFS(to)), os.RemoveAll(to)))
	}
}

func (p *process) wipe() { must(0, os.RemoveAll(p.data)) }

type node struct {
	process
	address string
	// Other nodes reach it through in, and it reaches etcd through out.
	in, out *link
	client  *client.Client
}

func (n *node) uri() string { return "grpc://" + n.in.address }

type rig struct {
	*testing.T
	etcd    *process
	etcdURL string
	nodes   []*node
}

func newRig(t *testing.T, nodes int) *rig {
	root, clients, peer := t.TempDir(), reserveAddress(), "http://"+reserveAddress()
	r := &rig{T: t, etcd: &process{name: "etcd", data: root + "/etcd", log: root + "/etcd.log"}, etcdURL: "http://" + clients}
	r.etcd.args = []string{
		"etcd", "--data-dir", r.etcd.data, "--listen-client-urls", r.etcdURL, "--advertise-client-urls", r.etcdURL,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
		"--heartbeat-interval", "20", "--election-timeout", "200", "--auto-compaction-retention", "1m",
	}
	r.startEtcd()
	t.Cleanup(func() { r.etcd.end(syscall.SIGKILL) })
	for i := range nodes {
		disk := fmt.Sprint(root, "/node", i)
		must(0, errors.Join(os.Mkdir(disk, 0o700), syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=192m")))
		n := &node{name: filepath.Base(disk), data: disk + "/data", log: disk + ".log", address: reserveAddress()}
		n.in, n.out, n.client = newLink(n.address), newLink(clients), must(client.Dial(n.address, client.Options{NoMapping: true}))
		n.args = []string{
			os.Getenv("FLIGHTD_BINARY"), "serve", "--data", n.data, "--listen", n.address, "--advertise", n.uri(),
			"--etcd", "http://" + n.out.address, "--slots", "4", "--lease", lease.String(), "--repair-after", "1s",
			"--scrub-interval", "2s", "--retention", "5s", "--sketch-memory", "16KiB", "--drain-timeout", "1s",
		}
		r.nodes = append(r.nodes, n)
		t.Cleanup(func() {
			n.end(syscall.SIGKILL)
			if log := n.logged(); t.Failed() || strings.Contains(log, "panic") {
				t.Errorf("%s (%s) ends its log with:\n%s", n.name, n.uri(), log[max(0, len(log)-5000):])
			}
			must(0, syscall.Unmount(disk, syscall.MNT_DETACH))
		})
		r.start(n)
	}
	return r
}

// eventually repeats try until it succeeds.
func (r *rig) eventually(what string, try func(context.Context) error) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var last error
	for ; ctx.Err() == nil && !r.Failed(); time.Sleep(20 * time.Millisecond) {
		err := try(ctx)
		if err == nil {
			return
		} else if last == nil || ctx.Err() == nil {
			last = err
		}
	}
	r.Fatalf("%s: %v", what, last)
}

func (r *rig) startEtcd() {
	r.etcd.launch()
	r.eventually("etcd's start", func(ctx context.Context) error {
		return exec.CommandContext(ctx, "etcdctl", "--endpoints", r.etcdURL, "endpoint", "health").Run()
	})
}

// start does what a supervisor would: a node that cannot reach etcd in time exits.
func (r *rig) start(n *node) {
	must(0, must(os.OpenFile(n.log, os.O_CREATE, 0o600)).Close())
	seen := len(n.logged())
	n.launch()
	r.eventually(n.name+"'s start", func(context.Context) error {
		log := n.logged()[seen:]
		if strings.Contains(log, "msg=serving") {
			return nil
		} else if strings.Contains("\n"+log, "\nflightd: ") {
			n.end(syscall.SIGKILL)
			seen += len(log)
			n.launch()
		}
		return errors.New(log)
	})
}

func (r *rig) act(n *node, op string, request, reply any) {
	r.Helper()
	r.eventually(op, func(ctx context.Context) error { return n.client.Action(ctx, op, request, reply) })
}

// awaitHealth waits for the cluster to have mended itself.
func (r *rig) awaitHealth() {
	r.Helper()
	for _, n := range r.nodes {
		r.eventually("health", func(ctx context.Context) error {
			var s protocol.ClusterStatus
			if err := n.client.Action(ctx, "cluster.status", nil, &s); err != nil {
				return err
			}
			live := 0
			for _, node := range s.Nodes {
				if node.Live {
					live++
				}
			}
			if live != len(r.nodes) || s.Short+s.Unavailable+s.Stale+s.Damaged+s.Full > 0 {
				return fmt.Errorf("%+v", s)
			}
			return nil
		})
	}
}
