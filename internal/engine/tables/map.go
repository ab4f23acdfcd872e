package tables

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
)

// Map verifies a range of rows, and says which files hold it.
func (e *Engine) Map(ctx context.Context, r protocol.TableMap) (protocol.TableMapping, error) {
	m, err := e.mapRange(ctx, r)
	if errors.Is(err, fault.Corrupt) && !e.Tasks.Alone() && m.ID != "" {
		m.Reason, m.Parts, err = "this node's copy is damaged, and a scan will read another", m.Parts[:0], nil
	}
	return m, err
}

func (e *Engine) mapRange(ctx context.Context, r protocol.TableMap) (protocol.TableMapping, error) {
	t, err := e.OpenTable(ctx, protocol.TableTake{Dataset: r.Dataset})
	if err != nil {
		return protocol.TableMapping{}, err
	}
	defer t.Release()
	start, stop := t.Clamp(r.RowRange)
	m := protocol.TableMapping{ID: t.ID.String(), Version: t.Version, Rows: stop - start, Parts: []protocol.MappedPart{}}
	if t.Published != nil {
		m.Reason = "the table is published from a varlen array, and has no segments"
		return m, nil
	}
	parts := slices.Collect(table.Range(t.Snapshot, start, stop))
	if slices.ContainsFunc(parts, func(p store.Part) bool { return p.File.Volatile || !e.Tasks.Local(int(p.File.Slot)) }) {
		m.Reason = "some of the rows are in volatile memory or on other nodes"
		return m, nil
	}
	mappers := make([]func(context.Context, store.Part) (protocol.MappedPart, error), len(parts))
	for i, p := range parts {
		if stale, err := table.HasStaleCategories(ctx, e.Store, t.contract, p); err != nil {
			return m, t.failure(err)
		} else if stale {
			m.Reason = "some of the rows were written with other categories; compact the table"
			return m, nil
		}
		switch plain, err := table.Plain(ctx, e.Store, t.Schema, p); {
		case err != nil:
			return m, t.failure(err)
		case plain:
			mappers[i] = e.mapPart
		case r.Layers:
			mappers[i] = func(ctx context.Context, p store.Part) (protocol.MappedPart, error) {
				return e.mapLayers(ctx, p, len(t.Schema.Fields))
			}
		default:
			m.Reason = "some of the rows have been edited; ask for layers, or compact the table"
			return m, nil
		}
	}
	for i, p := range parts {
		mapped, err := mappers[i](ctx, p)
		if err != nil {
			return m, t.failure(err)
		}
		m.Parts = append(m.Parts, mapped)
	}
	return m, nil
}

var roleNames = map[int]string{table.ColumnsLayer: "columns", table.GapsLayer: "gaps", table.PatchLayer: "patch"}

// mapLayers verifies the whole files of an edited part.
func (e *Engine) mapLayers(ctx context.Context, p store.Part, columns int) (protocol.MappedPart, error) {
	mapped := protocol.MappedPart{Row: p.Row, Rows: p.Rows}
	for _, l := range table.LayersOf(p, columns) {
		if l.Role == table.IndexLayer {
			continue
		}
		seg, err := e.Store.Segment(ctx, l.File)
		if err != nil {
			return mapped, err
		}
		defer seg.Release()
		if err := table.Scan(ctx, e.Store, store.Part{File: l.File, Rows: seg.Rows()}, table.Selection{}, task.Discard); err != nil {
			return mapped, err
		}
		mapped.Layers = append(mapped.Layers, protocol.MappedLayer{MappedFile: mappedFile(seg), Role: roleNames[l.Role], Columns: l.Columns})
	}
	mapped.MappedFile = mapped.Layers[0].MappedFile
	return mapped, nil
}

func mappedFile(seg *segment.Segment) protocol.MappedFile {
	id := seg.Identity()
	return protocol.MappedFile{Path: id.Path, Size: id.Size, Device: id.Device, Inode: id.Inode}
}

func (e *Engine) mapPart(ctx context.Context, p store.Part) (protocol.MappedPart, error) {
	seg, err := e.Store.Segment(ctx, p.File)
	if err != nil {
		return protocol.MappedPart{}, err
	}
	defer seg.Release()
	checked := p
	if seg.Schema().HasDictionaries() {
		checked.Row, checked.Rows = 0, p.Row+p.Rows
	}
	// Viewing a batch is what verifies it.
	if err := table.Scan(ctx, e.Store, checked, table.Selection{}, task.Discard); err != nil {
		return protocol.MappedPart{}, err
	}
	batch, first := seg.Locate(p.Row)
	_, span, err := seg.Spans(batch)
	return protocol.MappedPart{MappedFile: mappedFile(seg), Row: p.Row, Rows: p.Rows, Offset: span.Offset, Skip: p.Row - first}, err
}
