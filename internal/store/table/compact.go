package table

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/store"
)

const (
	// smallBytes is the size from which a segment costs a scan nothing extra.
	smallBytes = 8 << 20
	minMerged  = 8
	// One merge maps all of its inputs at once.
	maxMerged      = 1024
	maxMergedBytes = 64 << 20

	// A part is rewritten once edits waste a quarter as much as it holds, so that
	// costs at most four times what they changed.
	wasteShare = 4
	minWaste   = 1 << 20
)

// Compact merges a table's runs of small segments, and rewrites the parts that edits
// have made wasteful. It changes no row and no version.
func Compact(ctx context.Context, st *store.Store, name string) error {
	return compaction{store: st, name: name, choose: func(snap *store.Snapshot) ([]store.Part, error) {
		if run := nextMerge(snap); run != nil {
			return run, nil
		}
		for p := range snap.Parts() {
			if waste(p) > max(p.Bytes/wasteShare, minWaste) {
				return []store.Part{p}, nil
			}
		}
		return nil, nil
	}}.run(ctx)
}

// Flatten rewrites each part that is not simply a segment with the table's columns and
// categories. Scans then copy nothing, and any client can map the table.
func Flatten(ctx context.Context, st *store.Store, name string) error {
	return rewriteChosen(ctx, st, name, nil, func(schema *contract.Schema, p store.Part) (bool, error) {
		if plain, err := Plain(ctx, st, schema.Schema, p); !plain || err != nil {
			return true, err
		}
		return HasStaleCategories(ctx, st, schema, p)
	})
}

// Plain reports whether p's own file holds its rows, under a schema's names.
func Plain(ctx context.Context, st *store.Store, schema *arrowipc.Schema, p store.Part) (bool, error) {
	if edited(p) {
		return false, nil
	}
	seg, err := st.Segment(ctx, p.File)
	if err != nil {
		return false, err
	}
	defer seg.Release()
	return slices.EqualFunc(schema.Fields, seg.Schema().Fields, func(a, b *arrowipc.Field) bool { return a.Name == b.Name }), nil
}

var errStaleCategories = errors.New("a batch does not have the table's categories")

// HasStaleCategories reports whether p was written with other categories than the table has now.
func HasStaleCategories(ctx context.Context, st *store.Store, schema *contract.Schema, p store.Part) (bool, error) {
	if len(schema.Categories) == 0 {
		return false, nil
	}
	columns := schema.CategoricalColumns()
	recoder := schema.NewRecoder(columns)
	err := Scan(ctx, st, p, Selection{Columns: columns}, func(b *arrowipc.Batch) error {
		recoded, err := recoder.Recode(b)
		if err == nil && recoded != b {
			err = errStaleCategories
		}
		return err
	})
	if errors.Is(err, errStaleCategories) {
		return true, nil
	}
	return false, err
}

// rewriteChosen rewrites parts one by one, and asks about each only once.
func rewriteChosen(ctx context.Context, st *store.Store, name string, change changer, chosen func(*contract.Schema, store.Part) (bool, error)) error {
	settled := map[store.File]bool{}
	settle := func(p store.Part) { settled[p.File] = true }
	return compaction{store: st, name: name, change: change, written: settle, choose: func(snap *store.Snapshot) ([]store.Part, error) {
		spec, err := ParseSpec(snap)
		if err != nil {
			return nil, err
		}
		for p := range snap.Parts() {
			if settled[p.File] {
				continue
			}
			if rewrite, err := chosen(spec.Schema, p); rewrite || err != nil {
				return []store.Part{p}, err
			}
			settle(p)
		}
		return nil, nil
	}}.run(ctx)
}

// nextMerge finds neighbouring small parts that are worth merging. A part that
// outweighs all after it is left out, so each copy of a row at least doubles
// the size of its segment, and a row is copied only a logarithm of times.
func nextMerge(snap *store.Snapshot) []store.Part {
	var run []store.Part
	var bytes int64
	worthwhile := func() bool {
		for len(run) > 0 && 2*run[0].Bytes > bytes {
			run, bytes = run[1:], bytes-run[0].Bytes
		}
		return len(run) >= minMerged
	}
	for p := range snap.Parts() {
		if p.Bytes < smallBytes {
			run, bytes = append(run, p), bytes+p.Bytes
			if len(run) < maxMerged && bytes < maxMergedBytes {
				continue
			}
		}
		if worthwhile() {
			return run
		}
		run, bytes = nil, 0
	}
	if worthwhile() {
		return run
	}
	return nil
}

// A changer emits the rows of a batch in another form.
type changer func(b *arrowipc.Batch, emit func(*arrowipc.Batch) error) error

// newChanger returns the changer that emits what change makes of each batch.
func newChanger(change func(*arrowipc.Batch) (*arrowipc.Batch, error)) changer {
	return func(b *arrowipc.Batch, emit func(*arrowipc.Batch) error) error {
		b, err := change(b)
		if err != nil {
			return err
		}
		return emit(b)
	}
}

// compaction rewrites runs of neighbouring parts, with a commit for each.
type compaction struct {
	store *store.Store
	name  string
	// choose returns the next run, or nil at the end.
	choose func(*store.Snapshot) ([]store.Part, error)
	// These may be nil. Without change, rows get the current categories. written sees each new part.
	change  changer
	written func(store.Part)
}

var errCompact = errors.New("nothing is left to rewrite")

func (c compaction) run(ctx context.Context) error {
	for {
		if err := c.once(ctx); errors.Is(err, errCompact) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (c compaction) once(ctx context.Context) error {
	snap, err := c.store.Open(ctx, store.Ref{Name: c.name, Kind: store.Table})
	if err != nil {
		return err
	}
	defer snap.Release()
	run, err := c.choose(snap)
	if run == nil || err != nil {
		return cmp.Or(err, errCompact)
	}
	tx, err := c.store.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	parts, err := c.rewrite(ctx, tx, snap, run)
	if err != nil {
		return err
	}
	_, err = tx.Commit(ctx, store.Update{Name: c.name, Kind: store.Table, Mode: store.Rearrange, Edit: func(base *store.Snapshot) (edit store.Edit, err error) {
		// After an edit of the run, it is done again here, where writers wait. Otherwise
		// a stream of edits would have it done again for ever.
		if run = findRun(base, run); run == nil {
			if run, err = c.choose(base); run == nil || err != nil {
				return edit, cmp.Or(err, errCompact)
			}
			if parts, err = c.rewrite(ctx, tx, base, run); err != nil {
				return edit, err
			}
		}
		for _, p := range run {
			edit.Delete = append(edit.Delete, p.Key)
		}
		key := run[0].Key
		for _, p := range parts {
			p.Key, key = key, key+p.Rows
			edit.Put = append(edit.Put, p)
		}
		return edit, nil
	}})
	return err
}

// findRun returns run as snap has it, perhaps from another row on, or else nil.
func findRun(snap *store.Snapshot, run []store.Part) (found []store.Part) {
	for p := range snap.Parts() {
		if !SameRows(p, run[len(found)]) {
			found = nil
		} else if found = append(found, p); len(found) == len(run) {
			return found
		}
	}
	return nil
}

func (c compaction) rewrite(ctx context.Context, tx *store.Tx, snap *store.Snapshot, run []store.Part) ([]store.Part, error) {
	spec, err := ParseSpec(snap)
	if err != nil {
		return nil, err
	}
	if recoder := spec.NewRecoder(nil); recoder != nil && c.change == nil {
		c.change = newChanger(recoder.Recode)
	}
	parts, err := rewrite(ctx, c.store, run, NewWriter(tx, c.store.Slots(), snap.Volatile, spec.Schema.Schema), c.change)
	for i := 0; c.written != nil && i < len(parts); i++ {
		c.written(parts[i])
	}
	return parts, err
}

// rewrite copies the rows of some parts, through change unless that is nil.
func rewrite(ctx context.Context, st *store.Store, run []store.Part, w *Writer, change changer) ([]store.Part, error) {
	for _, p := range run {
		src, err := Open(ctx, st, p)
		if err != nil {
			return nil, err
		}
		defer src.Release() // the writer holds its dictionaries until Finish
		err = ScanSource(ctx, src, p.Row, p.Row+p.Rows, Selection{}, func(b *arrowipc.Batch) error {
			if change != nil {
				return change(b, w.Append)
			}
			return w.Append(b)
		})
		if err != nil {
			return nil, err
		}
	}
	return w.Finish()
}
