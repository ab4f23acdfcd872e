package crash

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

var soak = flag.Duration("soak", 2*time.Second, "how long the soak's clients run")

const (
	soakClients = 64
	// All clients overwrite, drop and read this table. A version of it is
	// sharedRows rows that repeat one number, more than a connection buffers.
	shared     = "shared"
	sharedRows = 8
)

// soaker is an actor that also contends with others, and gives up.
type soaker struct {
	*actor
	*client
	address string
}

func (s *soaker) turn() (what string, _ error) {
	switch n := s.rand.IntN(100); {
	case n < 60:
		return "writes", s.act(s.client)
	case n < 72:
		return "checks of all a client's datasets", s.readOwn()
	case n < 76:
		_, err := s.put("table.put", request{"name": shared, "mode": "overwrite"}, s.sharedVersion()...)
		return "shared overwrites", err
	case n < 77:
		return "shared drops", unlessGone(s.action("drop", request{"name": shared}, nil))
	case n < 85:
		return "shared scans", unlessGone(s.readShared())
	case n < 96:
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		return "cancelled calls", s.leaveOpen(s.until(ctx))
	default:
		c := dial(s.address)
		return "dropped connections", errors.Join(s.leaveOpen(c), c.conn.Close())
	}
}

func unlessGone(err error) error {
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

func (s *soaker) readOwn() error {
	o := observation{}
	for name := range s.model {
		var d protocol.Description
		err := s.action("describe", request{"name": name}, &d)
		if err == nil {
			o[name], err = read(s.client, name, d.Kind, nil)
		}
		if err != nil {
			return err
		}
	}
	return s.settle(o)
}

func (s *soaker) sharedVersion() []*arrowipc.Batch {
	one := []int64{s.rand.Int64()}
	b := arrowipc.NewBatch(tableSchema, arrowipc.Numbers(one), arrowipc.Numbers(one), lists(slices.Repeat(one, 32<<10)))
	return slices.Repeat([]*arrowipc.Batch{b}, sharedRows)
}

func (s *soaker) readShared() error {
	all, err := read(s.client, shared, "table", nil)
	if err != nil {
		return err
	}
	if len(all) < 3 || !slices.Equal(all, slices.Repeat(slices.Concat(all[:3], slices.Repeat(all[:1], 32<<10)), sharedRows)) {
		return errors.New("a scan of the shared table is not one whole version")
	}
	return nil
}

// leaveOpen starts a call that changes no model, and does not finish it.
func (s *soaker) leaveOpen(c *client) error {
	upload := func(op string, r request, batches ...*arrowipc.Batch) error {
		stream, err := c.DoPut(c.ctx)
		if err == nil {
			sendPart(stream, op, r, batches)
		}
		return err
	}
	converse := func(op string, r request, batches ...*arrowipc.Batch) error {
		stream, err := c.DoExchange(c.ctx)
		if err == nil {
			sendPart(stream, op, r, batches)
			_, err = stream.Recv()
		}
		return unlessGone(err)
	}
	column := func(name string, values ...int64) *arrowipc.Batch {
		return arrowipc.NewBatch(arrowipc.SchemaOf(nil, number(name)), arrowipc.Numbers(values))
	}
	array, out := request{"name": s.prefix + "array"}, scrap+s.prefix
	switch s.rand.IntN(7) {
	case 0:
		return upload("table.put", request{"name": s.prefix + "table", "mode": "overwrite"}, s.sharedVersion()...)
	case 1:
		return upload("array.write", array, arrowipc.NewBatch(pieceSchema, lists([]int64{0, 0}), lists([]int64{1, 1}), lists([]int64{-1})))
	case 2:
		return converse("table.take", request{"name": shared}, column("row", 7, 0, 3, 3, 5, 1))
	case 3:
		return converse("hll.get", request{"name": s.prefix + "sketches", "sketches": true}, column("key", 1, 2, 20))
	case 4:
		return converse("array.join", request{"left": array, "right": array, "fn": "add", "out": request{"name": out + "sum"}, "overwrite": true})
	case 5:
		return converse("hll.anf", request{"name": out + "set", "out": out + "out", "edges": s.prefix + "table", "lg_k": 4, "overwrite": true})
	}
	stream, err := c.DoGet(c.ctx, &flight.Ticket{Ticket: encode("table.scan", request{"name": shared})})
	for n := 0; n < 2 && err == nil; n++ {
		_, err = stream.Recv()
	}
	return unlessGone(err)
}

// slack is how far above its first value each resource may end.
var slack = map[string]float64{
	"go_goroutines":                0,
	"process_open_fds":             0,
	"flightd_mappings":             0,
	"go_memstats_heap_alloc_bytes": 8 << 20,
	"files":                        0,
	"file bytes":                   4 << 20, // the catalog's log, until its next rewrite
}

func fetch(url string) string {
	reply := must((&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url))
	defer func() { _ = reply.Body.Close() }()
	return string(must(io.ReadAll(reply.Body)))
}

func (p *process) resources(data string) map[string]float64 {
	fetch("http://" + p.metrics + "/debug/pprof/heap?gc=1")
	used := map[string]float64{}
	for line := range strings.Lines(fetch("http://" + p.metrics + "/metrics")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if _, watched := slack[name]; watched {
			used[name] = must(strconv.ParseFloat(value, 64))
		}
	}
	for _, entry := range must(os.ReadDir(data)) {
		if info, err := entry.Info(); err == nil {
			used["files"]++
			used["file bytes"] += float64(info.Size())
		}
	}
	return used
}

func TestSoak(t *testing.T) {
	data := t.TempDir()
	p := start(t, data)
	ok(t, settle(p.client, newActors(0, 1))) // the baseline has one connection
	baseline := p.resources(data)
	if len(baseline) != len(slack) {
		t.Fatalf("the metrics have only %v", baseline)
	}

	actors, end := newActors(*firstSeed, soakClients), time.Now().Add(*soak)
	var running sync.WaitGroup
	var mu sync.Mutex
	done := map[string]int{}
	for _, a := range actors {
		running.Go(func() {
			s := soaker{a, dial(p.address), p.address}
			defer func() { _ = s.conn.Close() }()
			for n := 0; (n < 3 || time.Now().Before(end)) && !t.Failed(); n++ {
				what, err := s.turn()
				if err != nil {
					t.Errorf("%s: %s: %v", a.prefix, what, err)
				}
				mu.Lock()
				done[what]++
				mu.Unlock()
			}
		})
	}
	if running.Wait(); t.Failed() {
		t.Fatal(p.kill())
	}
	t.Logf("%v", done)
	t.Logf("baseline %v", baseline)
	t.Logf("loaded   %v", p.resources(data))

	// A job that was given up may still commit its scrap, so drop until none is left.
	ok(t, settle(p.client, actors))
	var now map[string]float64
	eventually(t, func() (err error) {
		var listing protocol.Listing
		ok(t, p.action("list", request{}, &listing))
		for _, d := range listing.Datasets {
			ok(t, p.action("drop", request{"name": d.Name}, nil))
		}
		now = p.resources(data)
		for name, first := range baseline {
			if now[name] > first+slack[name] {
				err = errors.Join(err, fmt.Errorf("%s went from %v to %v", name, first, now[name]))
			}
		}
		return err
	})
	t.Logf("emptied  %v", now)
	if log := p.kill(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "goroutine ") {
		t.Fatal(log)
	}
}
