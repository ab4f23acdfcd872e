package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
)

// damage is what readers, writers and the scrub have found wrong on this node.
type damage struct {
	wake chan struct{}
	// healing lets one round run at a time.
	healing sync.Mutex

	mu sync.Mutex
	// suspects have yet to be examined, and broken could not be healed.
	suspects, broken findings
	// retried is when the broken were last tried.
	retried time.Time
}

type findings struct {
	files  []store.File
	shards []sketch.Ref
	slots  []int // any of whose shards
	// missing stands for any file that should be here.
	missing bool
}

func (d *damage) note(change func(*findings)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.suspects)
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *damage) suspectFile(f store.File) {
	d.note(func(s *findings) { s.files = append(s.files, f) })
}
func (d *damage) suspectSlot(slot int) { d.note(func(s *findings) { s.slots = append(s.slots, slot) }) }
func (d *damage) lookForMissing()      { d.note(func(s *findings) { s.missing = true }) }

func (d *damage) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.broken.files) + len(d.broken.shards)
}

// take returns the suspects and the broken, if there are suspects or it is time to
// try the broken again.
func (d *damage) take(retryAfter time.Duration) (f findings, due bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, d.suspects = d.suspects, findings{}
	due = f.missing || len(f.files)+len(f.shards)+len(f.slots) > 0
	f.files, f.shards = append(f.files, d.broken.files...), append(f.shards, d.broken.shards...)
	if due = due || len(f.files)+len(f.shards) > 0 && time.Since(d.retried) >= retryAfter; due {
		d.retried = time.Now()
	}
	return f, due
}

// heal replaces the stale and the damaged copies on this node with those of others.
func (n *Node) heal(ctx context.Context) error {
	if !n.leased() {
		return nil
	}
	d := &n.damage
	d.healing.Lock()
	defer d.healing.Unlock()
	err := n.verifySlots(ctx, true)
	found, due := d.take(n.config.Lease)
	if !due {
		return err
	}
	files, filesErr := n.healFiles(ctx, found)
	shards, shardsErr := n.healShards(ctx, found)
	d.mu.Lock()
	d.broken = findings{files: files, shards: shards}
	d.mu.Unlock()
	return errors.Join(err, filesErr, shardsErr)
}

// owned returns the files in use of the slots that this node owns, as far as they are
// known, and all the others.
func (n *Node) owned(ctx context.Context) (owned []store.File, used map[store.File]bool, err error) {
	if used, err = n.engine.Store.UsedFiles(ctx); used == nil {
		return nil, nil, err
	}
	v := n.view.Load()
	return slices.DeleteFunc(slices.Collect(maps.Keys(used)), func(f store.File) bool { return !slices.Contains(v.Slots[f.Slot].Owners, n.id) }), used, nil
}

// healFiles returns those that it could not.
func (n *Node) healFiles(ctx context.Context, found findings) (broken []store.File, err error) {
	if len(found.files) == 0 && !found.missing {
		return nil, nil
	}
	owned, used, err := n.owned(ctx)
	present, listErr := n.holdings(ctx)
	if err = errors.Join(err, listErr); err != nil {
		n.damage.mu.Lock()
		defer n.damage.mu.Unlock()
		n.damage.suspects.missing = true // for the next round
		return found.files, err
	}
	here, suspects := setOf(present), setOf(found.files)
	maps.DeleteFunc(suspects, func(f store.File, _ bool) bool { return !here[f] || !used[f] })
	for _, f := range owned {
		if !here[f] {
			suspects[f] = true
		}
	}
	for f := range suspects {
		if damage := segment.Check(n.dir, f.String()); damage != nil {
			if failure := n.copyFromAny(ctx, n.view.Load(), f, n.id); failure != nil {
				broken, err = append(broken, f), failure
				continue
			}
			n.config.Logger.Warn("a file was restored from another node", "error", damage)
		}
		n.engine.Store.Unmap(f)
	}
	return broken, errors.Join(err, n.dir.Sync())
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// healShards returns those that it could not.
func (n *Node) healShards(ctx context.Context, found findings) (broken []sketch.Ref, err error) {
	if len(found.slots) > 0 {
		var all []sketch.Ref
		all, err = n.sketches.ShardsOf(ctx, found.slots...)
		found.shards = append(found.shards, all...)
	}
	for ref := range setOf(found.shards) {
		if !n.answers(ref.Slot) {
			continue
		}
		damage := n.sketches.VerifyShard(ctx, ref)
		if !errors.Is(damage, fault.Corrupt) {
			continue
		}
		failure := n.holdSlot(ctx, ref.Slot, func(*slotLock) error {
			return n.sketches.AdoptShard(ctx, ref, n.otherOwners(ctx, n.view.Load(), ref.Slot))
		})
		if failure != nil {
			broken, err = append(broken, ref), errors.Join(damage, failure)
			continue
		}
		n.config.Logger.Warn("sketches were restored from another node", "set", ref.Name, "slot", ref.Slot, "error", damage)
	}
	return broken, err
}

func (n *Node) ownedSlots() (slots []int) {
	for slot := range n.slotLocks {
		if n.answers(slot) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// mend is this node's part of a repair: it looks for missing files, and reads its
// sketches. What it cannot heal shows in the status.
func (n *Node) mend(ctx context.Context) (none struct{}, err error) {
	if _, err := n.refresh(ctx); err != nil {
		return none, err
	}
	n.damage.note(func(s *findings) { s.missing, s.slots = true, append(s.slots, n.ownedSlots()...) })
	if err := n.heal(ctx); err != nil {
		n.config.Logger.Error("a copy cannot be healed", "error", err)
	}
	return none, n.publish(ctx, false)
}

// Heal has what the scrub found replaced.
func (n *Node) Heal(d server.Damage) {
	if d.File != nil {
		n.damage.suspectFile(*d.File)
	} else {
		n.damage.note(func(s *findings) { s.shards = append(s.shards, d.Shard) })
	}
}

// CheckPresence has the node fetch any files that it should have, and lacks.
func (n *Node) CheckPresence() { n.damage.lookForMissing() }
