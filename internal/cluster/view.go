package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

// Keys in the catalog, beside the store's.
const (
	viewPrefix   = "cluster/"
	placementKey = viewPrefix + "placement"
	memberPrefix = viewPrefix + "member/" // held under the node's lease
	reportPrefix = viewPrefix + "report/"
)

// view is the placement and the live nodes, as this node last read them.
type view struct {
	placement
	record  catalog.Record
	live    map[string]member
	reports map[string]report
	// epoch ends when this node learns of a later placement.
	epoch context.Context
}

var errNewEpoch = fault.Unavailable.Errorf("the placement of slots changed during the call")

func (v *view) alive(node string) bool {
	_, alive := v.live[node]
	return alive
}

// sound reports whether a node is alive, and sure of its copy of a slot that it holds.
func (v *view) sound(node string, slot int) bool {
	return v.alive(node) && !slices.Contains(v.reports[node].Stale, slot)
}

func (v *view) soundOwners(slot int) []string {
	return slices.DeleteFunc(v.owners(slot), func(node string) bool { return !v.sound(node, slot) })
}

// readView reads the view from etcd, without adopting it.
func (n *Node) readView(ctx context.Context) (*view, error) {
	records, err := n.catalog.List(ctx, viewPrefix)
	if err != nil {
		return nil, err
	}
	return viewOf(records)
}

func viewOf(records []catalog.Record) (*view, error) {
	v := &view{live: map[string]member{}, reports: map[string]report{}}
	for _, record := range records {
		if node, ok := strings.CutPrefix(record.Key, memberPrefix); ok {
			var m member
			_ = json.Unmarshal(record.Value, &m) // format 1 stored a URI, which counts as another release
			v.live[node] = m
		} else if node, ok := strings.CutPrefix(record.Key, reportPrefix); ok {
			var r report
			if err := json.Unmarshal(record.Value, &r); err != nil {
				return nil, fault.Corrupt.Errorf("the record %q in etcd: %w", record.Key, err)
			}
			v.reports[node] = r
		} else if record.Key == placementKey {
			v.record = record
		}
	}
	if err := json.Unmarshal(v.record.Value, &v.placement); err != nil {
		return nil, fault.Corrupt.Errorf("the placement in etcd: %w", err)
	}
	return v, nil
}

// refresh adopts the current view. Refreshes take turns, so views only advance. Those
// that wait share the next read, so each takes at most two round trips to etcd.
func (n *Node) refresh(ctx context.Context) (*view, error) {
	earlierReads := n.viewReads.Load()
	select {
	case n.refreshing <- struct{}{}:
		defer func() { <-n.refreshing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if n.lastViewRead > earlierReads {
		return n.view.Load(), nil
	}
	read := n.viewReads.Add(1)
	v, err := n.readView(ctx)
	if err != nil {
		return nil, err
	}
	n.lastViewRead = read
	old := n.view.Load()
	if old != nil && old.record.Revision == v.record.Revision {
		v.epoch = old.epoch
		n.view.Store(v)
	} else {
		endOld := n.endEpoch
		v.epoch, n.endEpoch = context.WithCancel(n.ctx)
		n.view.Store(v)
		endOld()
	}
	n.links.keep(v)
	return v, nil
}

// viewAt returns a view that is no older than an epoch that a peer has seen.
func (n *Node) viewAt(ctx context.Context, epoch int64) (*view, error) {
	if v := n.view.Load(); v.record.Revision >= epoch {
		return v, nil
	}
	return n.refresh(ctx)
}

// during returns a context that also ends with v's epoch.
func (v *view) during(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(v.epoch, func() { cancel(errNewEpoch) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// retry repeats work while it is unavailable, for long enough that a dead
// node's lease ends and the placement goes on without it.
func (n *Node) retry(ctx context.Context, work func(context.Context, *view) error) error {
	var deadline time.Time
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, n.config.Lease/10) {
		v := n.view.Load()
		attempt, done := v.during(ctx)
		err := work(attempt, v)
		if attempt.Err() != nil && err != nil {
			err = context.Cause(attempt)
		}
		done()
		if deadline.IsZero() {
			deadline = time.Now().Add(2 * n.config.Lease)
		}
		if !errors.Is(err, fault.Unavailable) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		if _, err := n.refresh(ctx); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-v.epoch.Done():
		case <-ctx.Done():
		}
	}
}

// errUnchanged is how an amendment says that there is nothing to do.
var errUnchanged = errors.New("placement unchanged")

// amend changes the placement by compare-and-swap, and adopts the result.
// change works on a fresh view, and may return further conditions.
func (n *Node) amend(ctx context.Context, change func(*view) ([]catalog.Change, error)) (*view, error) {
	for {
		v, err := n.readView(ctx)
		if err != nil {
			return nil, err
		}
		conditions, err := change(v)
		if err == nil {
			var value []byte
			if value, err = json.Marshal(v.placement); err == nil {
				err = n.catalog.Swap(ctx, append(conditions, v.record.Put(value))...)
			}
		}
		if err == nil || errors.Is(err, errUnchanged) {
			return n.refresh(ctx)
		}
		if !errors.Is(err, catalog.ErrConflict) {
			return nil, err
		}
	}
}

// answers reports whether this node may answer for a slot. The lease is checked
// first: a renewed lease is published only after a view that is as new.
func (n *Node) answers(number int) bool {
	return n.leased() && slices.Contains(n.view.Load().Slots[number].Owners, n.id)
}
