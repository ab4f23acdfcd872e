package check

import (
	"context"
	"errors"

	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/wal"
)

// node checks the files that a cluster's node has. Which of them are in use, and
// by what, only etcd knows. So it misses a file that is gone, and takes one that
// a crash left unfinished for truncated.
func node(ctx context.Context, dir *pmem.Dir, progress func(int64)) (_ []*Dataset, err error) {
	segments := &Dataset{Name: "(segments of the cluster)"}
	isSegment := func(name string) bool { _, ok := store.ParseFile(name); return ok }
	err = segments.each(ctx, dir, isSegment, func(name string) error {
		s, err := segment.Open(dir, name)
		if err != nil {
			return err
		}
		defer s.Release()
		segments.Bytes += s.Size()
		progress(segments.Bytes)
		return s.Verify()
	})
	if err != nil {
		return nil, err
	}

	local, err := pmem.Open(dir.Path(store.LocalDir), pmem.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, local.Close()) }()
	logs := &Dataset{Name: "(logs of this node)", Kind: store.Sketches}
	err = logs.each(ctx, local, sketch.IsLog, func(name string) error {
		log, err := wal.Open(local, name, func([]byte) error { return nil })
		if err != nil {
			return err
		}
		return log.Close()
	})
	if err != nil {
		return nil, err
	}
	shards, err := catalogued(ctx, local, func(bytes int64) { progress(segments.Bytes + bytes) })
	return append([]*Dataset{segments, logs}, shards...), err
}

// each adds to d the outcome of verify for the chosen files of dir.
func (d *Dataset) each(ctx context.Context, dir *pmem.Dir, chosen func(string) bool, verify func(string) error) error {
	names, err := dir.List()
	for _, name := range names {
		if chosen(name) && ctx.Err() == nil {
			d.Files++
			d.note(verify(name))
		}
	}
	return errors.Join(err, ctx.Err())
}
