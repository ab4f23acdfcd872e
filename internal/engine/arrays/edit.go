package arrays

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/work"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// editor makes the edit of one array in a commit.
type editor struct {
	*Engine
	tx   *store.Tx
	edit store.Edit
}

// editArray returns the edit that gives base a spec, unless that is nil, and then applies
// changes to each of its layouts. base is nil for a new array.
func (e *Engine) editArray(ctx context.Context, tx *store.Tx, base *pinnedArray, spec *array.Spec, changes []array.Change) (_ store.Edit, err error) {
	ed := editor{Engine: e, tx: tx}
	if spec == nil {
		spec = &base.spec
	} else if ed.edit.Spec, err = spec.MarshalJSON(); err != nil {
		return store.Edit{}, err
	}
	written, err := ed.apply(ctx, base, *spec, changes...)
	if err != nil {
		return store.Edit{}, err
	}
	ed.edit.Written = written[0].Pieces
	var unwanted []array.Spec
	if base != nil {
		unwanted = base.spec.Layouts()[1:]
	}
	for _, to := range spec.Layouts()[1:] {
		switch k := slices.IndexFunc(unwanted, func(old array.Spec) bool { return slices.Equal(old.Grid.Chunks(), to.Grid.Chunks()) }); {
		case k >= 0:
			err = ed.follow(ctx, base.layout(unwanted[k].Layout()), to, *spec, written)
			unwanted = slices.Delete(unwanted, k, k+1)
		case base == nil:
			err = ed.follow(ctx, nil, to, *spec, written)
		default: // a commit that adds a layout changes nothing else
			err = ed.build(ctx, to, base)
		}
		if err != nil {
			return store.Edit{}, err
		}
	}
	for _, old := range unwanted {
		for _, part := range old.Stored(base.Snapshot, 0) {
			ed.edit.Delete = append(ed.edit.Delete, part.Key)
		}
	}
	return ed.edit, nil
}

// apply edits one layout, and returns the changes that hold its new chunks.
func (ed *editor) apply(ctx context.Context, base *pinnedArray, to array.Spec, changes ...array.Change) ([]array.Change, error) {
	if base != nil {
		changes = append([]array.Change{array.Carry(base.Snapshot, base.spec, to, &ed.edit)}, changes...)
	}
	all, err := array.Combine(to, changes...)
	if err != nil {
		return nil, err
	}
	merged, err := ed.mergeBySlot(ctx, ed.tx, base, all)
	if err != nil {
		return nil, err
	}
	written := append([]array.Change{all}, merged...)
	for _, c := range written {
		c.AddTo(&ed.edit)
	}
	return written, nil
}

// follow gives a layout the cells of the chunks that the commit has written.
func (ed *editor) follow(ctx context.Context, base *pinnedArray, to, from array.Spec, written []array.Change) error {
	chunks, parts := array.Written(written...)
	source := &arraySource{array: &pinnedArray{spec: from}, reader: array.NewReader(ed.Store, parts, from, readCacheBytes)}
	defer source.close()
	return ed.copy(ctx, base, to, source, array.Boxes(from.Grid, chunks))
}

// build fills a new layout.
func (ed *editor) build(ctx context.Context, to array.Spec, from *pinnedArray) error {
	source := ed.newArraySource(from, readCacheBytes)
	defer source.close()
	var chunks []int64
	for chunk := range from.spec.Stored(from.Snapshot, 0) {
		chunks = append(chunks, chunk)
	}
	boxes := []layout.Box{layout.Whole(to.Grid.Shape())}
	if isSparse(int64(len(chunks)), from.spec) {
		boxes = array.Boxes(from.spec.Grid, chunks)
	}
	return ed.copy(ctx, nil, to, source, boxes)
}

// isSparse reports whether an array is best copied by just its stored chunks.
func isSparse(stored int64, spec array.Spec) bool { return stored < spec.Grid.Len()/8 }

func (ed *editor) copy(ctx context.Context, base *pinnedArray, to array.Spec, from transform.Source, boxes []layout.Box) error {
	drafts, release := ed.buffer(draftBytes)
	defer release()
	w := array.NewWriter(ed.Store, ed.tx, to, drafts)
	defer w.Close()
	for _, box := range boxes {
		plan, err := transform.Copy(from, box.Start, box.Shape)
		if err == nil {
			plan, err = plan.Into(to.Grid, box.Start)
		}
		if err == nil {
			// A commit holds its array's name, so it does not wait for the shared memory.
			options := transform.Options{Workers: work.Cores(), Memory: min(2*workerBytes, ed.Memory.Limit/8)}
			err = plan.Run(ctx, func(_ int64, piece transform.Block) error { return w.Write(piece) }, options)
		}
		if err != nil {
			return err
		}
	}
	change, err := w.Finish(!ed.mergesHere())
	if err == nil {
		_, err = ed.apply(ctx, base, to, change)
	}
	return err
}
