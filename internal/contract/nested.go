package contract

import (
	"fmt"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

// hasItems reports whether f is a list of any form, or a map.
func hasItems(f *arrowipc.Field) bool { return f.IsList() || f.Type.ID == arrowipc.TypeMap }

// planStruct matches fields by name. Those missing from the input are null.
func (p *Plan) planStruct(from, to *arrowipc.Field, at location) (step, error) {
	sources, extra := matchFields(from.Children, to.Children)
	if extra >= 0 {
		return p.planMismatch(to, newTypeError(from, to)), nil
	}
	steps, changed := make([]step, len(sources)), false
	for i, child := range to.Children {
		var err error
		if source := sources[i]; source >= 0 {
			steps[i], err = p.planField(from.Children[source], child, at.child(i, source, child.Name))
		} else {
			steps[i], err = p.planField(nullField, child, at.child(i, source, child.Name))
		}
		if err != nil {
			return nil, newFieldError(child.Name, err)
		}
		p.Rewrites, changed = p.Rewrites || sources[i] != i, changed || sources[i] != i || steps[i] != nil
	}
	if !changed {
		return nil, nil
	}
	return func(a *arrowipc.Array, masked mask) (_ *arrowipc.Array, err error) {
		if a.Nulls() > 0 {
			inherited := masked
			masked = make(mask, a.Len)
			for i := range masked {
				masked[i] = inherited.skips(a, i)
			}
		}
		result := &arrowipc.Array{Field: to, Len: a.Len, Buffers: [][]byte{a.Validity()}, Children: make([]*arrowipc.Array, len(steps))}
		for i, source := range sources {
			child := &arrowipc.Array{Field: nullField, Len: a.Len}
			if source >= 0 {
				child = a.Children[source].Slice(a.Offset, a.Offset+a.Len)
			}
			if result.Children[i], err = steps[i].apply(child, masked); err != nil {
				return nil, newFieldError(to.Children[i].Name, err)
			}
		}
		return result, nil
	}, nil
}

var nullField = arrowipc.NewField("", arrowipc.Type{ID: arrowipc.TypeNull})

// planList converts between the forms of list, between maps, and from a list of entries to a map.
func (p *Plan) planList(from, to *arrowipc.Field, at location) (step, error) {
	item := from.Children[0]
	if from.Type.ID == arrowipc.TypeMap {
		if unsorted := from.Type.Params[0] == 0; to.Type.ID != arrowipc.TypeMap || unsorted && to.Type.Params[0] != 0 {
			return p.planMismatch(to, newTypeError(from, to)), nil
		}
		item = renameEntries(item, to.Children[0])
	}
	convertItems, err := p.planField(item, to.Children[0], at.child(0, 0))
	if err != nil || convertItems == nil && from.Type == to.Type {
		return nil, err
	}
	if from.Type != to.Type {
		p.Rewrites = true
		p.ChangesKind = p.ChangesKind || from.Layout != to.Layout || to.Layout == arrowipc.FixedList || to.Type.ID == arrowipc.TypeMap
	}
	return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
		if a.Len == 0 {
			return arrowipc.Empty(to), nil
		}
		layOut := layOutVariableLists
		if to.Layout == arrowipc.FixedList {
			layOut = layOutFixedLists
		}
		result, err := layOut(a, masked, to)
		if err != nil {
			return nil, err
		}
		if items := result.Children[0]; items != nil {
			result.Children[0], err = convertItems.apply(items, maskItems(result, masked))
		} else {
			result.Children[0], err = NewNulls(to.Children[0], a.Len*to.Width)
		}
		return result, err
	}, nil
}

// renameEntries gives a map's key and value the names that they have in like. Arrow
// identifies them by position.
func renameEntries(entries, like *arrowipc.Field) *arrowipc.Field {
	renamed := *entries
	renamed.Children = nil
	for i, child := range entries.Children {
		copied := *child
		copied.Name = like.Children[i].Name
		renamed.Children = append(renamed.Children, &copied)
	}
	return &renamed
}

// layOutVariableLists returns the lists of a in the layout of to, with unconverted items.
func layOutVariableLists(a *arrowipc.Array, _ mask, to *arrowipc.Field) (_ *arrowipc.Array, err error) {
	if a.Field.Layout == arrowipc.ListView {
		// Gathering puts the items in order, but gives a null list the offset 0.
		if a, err = arrowipc.GatherArray([]*arrowipc.Array{a}, []arrowipc.Run{{Len: a.Len}}); err != nil {
			return nil, errTooLarge
		}
	}
	first, _ := a.Range(0)
	offsets, itemCount := arrowipc.Allocate((a.Len+1)*to.Width), 0
	var sizes []byte
	if to.Layout == arrowipc.ListView {
		sizes = arrowipc.Allocate(a.Len * to.Width)
	}
	for i := range a.Len {
		start, stop := a.Range(i)
		itemCount += stop - start
		if arrowipc.PutInt(offsets, to.Width, i+1, int64(itemCount)); sizes != nil {
			arrowipc.PutInt(sizes, to.Width, i, int64(stop-start))
		}
	}
	if itemCount > math.MaxInt32 {
		return nil, errTooLarge
	}
	result := &arrowipc.Array{Field: to, Len: a.Len, Buffers: [][]byte{a.Validity(), offsets}}
	if result.Children = []*arrowipc.Array{a.Children[0].Slice(first, first+itemCount)}; sizes != nil {
		result.Buffers = append(result.Buffers, sizes)
	}
	return result, nil
}

// layOutFixedLists is layOutVariableLists for a fixed size. A null list needs items too, and
// repeats those of the first valid list. If there is none, the child is nil.
func layOutFixedLists(a *arrowipc.Array, masked mask, to *arrowipc.Field) (*arrowipc.Array, error) {
	if a.Len*to.Width > math.MaxInt32 {
		return nil, errTooLarge
	}
	filler := -1
	for i := range a.Len {
		if masked.skips(a, i) {
			continue
		}
		start, stop := a.Range(i)
		if stop-start != to.Width {
			return nil, fmt.Errorf("has a list of %d items, and needs %d", stop-start, to.Width)
		}
		if filler < 0 {
			filler = start
		}
	}
	result := &arrowipc.Array{Field: to, Len: a.Len, Buffers: [][]byte{a.Validity()}, Children: []*arrowipc.Array{nil}}
	if filler < 0 {
		return result, nil
	}
	var runs []arrowipc.Run
	for i := range a.Len {
		start, stop := a.Range(i)
		if stop-start != to.Width {
			start = filler
		}
		runs = arrowipc.AppendRun(runs, arrowipc.Run{Start: start, Len: to.Width})
	}
	if len(runs) == 1 {
		result.Children[0] = a.Children[0].Slice(runs[0].Start, runs[0].Start+runs[0].Len)
		return result, nil
	}
	items, err := arrowipc.GatherArray(a.Children, runs)
	if err != nil {
		return nil, errTooLarge
	}
	result.Children[0] = items
	return result, nil
}

// maskItems returns the mask of the items of lists.
func maskItems(lists *arrowipc.Array, masked mask) (items mask) {
	if lists.Nulls() == 0 && !slices.Contains(masked, true) {
		return nil
	}
	for i := range lists.Len {
		if start, stop := lists.Range(i); start < stop && masked.skips(lists, i) {
			if items == nil {
				items = make(mask, lists.Children[0].Len)
			}
			for item := start; item < stop; item++ {
				items[item] = true
			}
		}
	}
	return items
}
