package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wire"
	"github.com/flightd/flightd/internal/work"
)

const (
	draftSuffix = ".copy"
	filePiece   = 1 << 20
	// pullFiles is how many files one request names, and pullers how many of
	// them are copied at once.
	pullFiles, pullers = 1024, 4
	// borrowFor is how long a node keeps a file that it fetched only to read it.
	borrowFor = time.Minute
)

// pullRequest asks a node to hold files durably.
type pullRequest struct {
	Files []store.File `json:"files"`
	// From is the node that most likely has them.
	From string `json:"from"`
	// Salvage passes over the files of which no live node has a sound copy.
	Salvage bool `json:"salvage,omitempty"`
	// Seen lets the node notice if etcd forgets the transaction that wrote them.
	Seen tick `json:"seen,omitzero"`
}

// fetches remembers the files that were last asked for.
type fetches struct {
	mu    sync.Mutex
	asked map[store.File]time.Time
}

func (f *fetches) note(file store.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.asked == nil {
		f.asked = map[store.File]time.Time{}
	}
	f.asked[file] = time.Now()
}

func (f *fetches) recent(file store.File) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.asked[file]) < borrowFor
}

func (f *fetches) forgetOld() {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.asked, func(_ store.File, at time.Time) bool { return time.Since(at) >= borrowFor })
}

// Slots implements store.Peers.
func (n *Node) Slots() int { return len(n.slotLocks) }

// Replicate implements store.Peers.
func (n *Node) Replicate(ctx context.Context, files []store.File) (guards []catalog.Change, err error) {
	if len(files) == 0 {
		return nil, nil
	}
	if _, err := n.refresh(ctx); err != nil {
		return nil, err
	}
	err = n.retry(ctx, func(ctx context.Context, v *view) error {
		wanted := map[string][]store.File{}
		for _, f := range files {
			for _, node := range v.Slots[f.Slot].holders() {
				// A dead owner stays while a live one is unsure of its sketches, and
				// looks for missing files when it returns.
				if v.alive(node) || !slices.ContainsFunc(v.Slots[f.Slot].Owners, v.alive) {
					wanted[node] = append(wanted[node], f)
				}
			}
		}
		nodes := slices.Collect(maps.Keys(wanted))
		guards = []catalog.Change{v.record.Check()}
		return work.Parallel(ctx, len(nodes), len(nodes), func(ctx context.Context, i int) error {
			return needed(n.give(ctx, v, nodes[i], wanted[nodes[i]], false))
		})
	})
	if errors.Is(err, fault.Corrupt) { // the write can be sent again, which makes new files
		err = fault.Unavailable.Errorf("nothing was committed, since a new file was damaged before it had a copy: %s", err.Error())
	}
	return guards, err
}

// give returns once a node holds the files durably.
func (n *Node) give(ctx context.Context, v *view, node string, files []store.File, salvage bool) error {
	for some := range slices.Chunk(files, pullFiles) {
		var err error
		if r := (pullRequest{some, n.id, salvage, n.marks.lastSeen()}); node == n.id {
			err = n.pull(ctx, v, r)
		} else {
			err = n.ask(ctx, v, node, opPull, 0, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) servePull(c peerCall[pullRequest]) error {
	return n.pull(c.Context(), c.view, c.Request)
}

func (n *Node) pull(ctx context.Context, v *view, r pullRequest) error {
	n.marks.see(r.Seen)
	err := work.Parallel(ctx, len(r.Files), pullers, func(ctx context.Context, i int) error {
		err := n.fetch(ctx, v, r.Files[i], r.From)
		if r.Salvage && isLoss(err) {
			n.damage.suspectFile(r.Files[i])
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return n.dir.Sync()
}

// isLoss reports whether a copy failed only because no live node has a sound one.
func isLoss(err error) bool {
	return !errors.Is(err, fault.Unavailable) && (errors.Is(err, fault.NotFound) || errors.Is(err, fault.Corrupt))
}

// Fetch implements store.Peers.
func (n *Node) Fetch(ctx context.Context, f store.File) error {
	n.files.note(f)
	v := n.view.Load()
	err := needed(n.fetch(ctx, v, f, n.id))
	if errors.Is(err, fault.Unavailable) {
		if next, refreshErr := n.refresh(ctx); refreshErr == nil && next.record.Revision != v.record.Revision {
			return needed(n.fetch(ctx, next, f, n.id))
		}
	}
	return err
}

// needed is the error for a file that must exist. Its only holder may be down, and
// fault.NotFound would tell callers that the dataset was dropped.
func needed(err error) error {
	if errors.Is(err, fault.NotFound) {
		return fault.Unavailable.Errorf("%s", err.Error())
	}
	return err
}

// Replace implements store.Peers.
func (n *Node) Replace(ctx context.Context, f store.File) error {
	n.files.note(f)
	return n.copyFromAny(ctx, n.view.Load(), f, n.id)
}

func (n *Node) fetch(ctx context.Context, v *view, f store.File, hint string) error {
	if int(f.Slot) >= len(v.Slots) || f.Volatile {
		return fault.Invalid.Errorf("file %s cannot be this cluster's", f)
	}
	if m, err := n.dir.Map(f.String()); !errors.Is(err, fault.NotFound) {
		if err == nil {
			m.Release()
		}
		return err
	}
	return n.copyFromAny(ctx, v, f, hint)
}

// copyFromAny asks the hinted node, then the slot's, then all others: a file is with
// whoever wrote it until it has been replicated.
func (n *Node) copyFromAny(ctx context.Context, v *view, f store.File, hint string) error {
	tried := map[string]bool{n.id: true}
	var failures error
	for _, node := range slices.Concat([]string{hint}, v.Slots[f.Slot].holders(), slices.Sorted(maps.Keys(v.live))) {
		if tried[node] || !v.alive(node) {
			continue
		}
		tried[node] = true
		err := n.copyFrom(ctx, v, node, f)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !errors.Is(err, fault.NotFound) {
			failures = errors.Join(failures, err)
		}
	}
	if failures == nil {
		return fault.NotFound.Errorf("no live node has the file %s", f)
	}
	return failures
}

// copyFrom checks every byte before the copy gets its name, so that damage does
// not spread and a file that is there is whole.
func (n *Node) copyFrom(ctx context.Context, v *view, node string, f store.File) (err error) {
	x, err := n.call(ctx, v, node, opFile, int(f.Slot), f)
	if err != nil {
		return err
	}
	defer x.close()
	draft := store.NewID().String() + draftSuffix
	w, err := n.dir.CreateAppender(draft)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = n.dir.Remove(draft) // or else the next start will
		}
	}()
	err = x.replies(func(data *wire.Data) error {
		defer data.Free()
		return w.Append(data.Body)
	})
	if err == nil {
		err = w.Sync()
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	if err := segment.Check(n.dir, draft); err != nil {
		return fault.Corrupt.Errorf("the copy of %s from node %s: %w", f, x.uri, err)
	}
	return n.dir.Rename(draft, f.String())
}

func (n *Node) serveFile(c peerCall[store.File]) error {
	m, err := n.dir.Map(c.Request.String())
	if err != nil {
		return err
	}
	defer m.Release()
	return sendPieces(c.Call, m.Bytes())
}

func sendPieces(c *service.Call, data []byte) error {
	for piece := range slices.Chunk(data, filePiece) {
		if err := c.SendBytes(piece); err != nil {
			return err
		}
	}
	return nil
}

// removeDrafts removes the copies that a crash cut short.
func removeDrafts(dir *pmem.Dir) error {
	names, err := dir.List()
	for _, name := range names {
		if err == nil && strings.HasSuffix(name, draftSuffix) {
			err = dir.Remove(name)
		}
	}
	return err
}
