package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/work"
)

// Verdict is what Verify found of one dataset, its earlier versions included.
type Verdict struct {
	// Ref has no name if the dataset was dropped, but can still be read.
	Ref
	Files  int
	Bytes  int64
	Damage []error
}

// Verify reads every byte that a durable dataset needs. Nothing may be writing
// or sweeping. progress is told the bytes read so far.
func (s *Store) Verify(ctx context.Context, progress func(bytes int64)) ([]*Verdict, error) {
	v, err := s.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	var checks []*datasetCheck
	byID := map[ID]*datasetCheck{}
	checkOf := func(r *root) *datasetCheck {
		if byID[r.ID] == nil {
			byID[r.ID] = &datasetCheck{ID: r.ID, Kind: r.Kind, Version: r.Version, needs: map[File]need{}}
			checks = append(checks, byID[r.ID])
		}
		return byID[r.ID]
	}
	for _, r := range v.roots {
		if !r.value.Volatile {
			c := checkOf(r.value)
			if space, name, _ := strings.Cut(r.Key, "/"); space+"/" != tagPrefix {
				c.Name, c.Hidden = name, space+"/" == hiddenPrefix
			}
		}
	}
	durable := slices.DeleteFunc(v.listRetainedRoots(), func(r *root) bool { return r.Volatile })
	for _, r := range durable {
		checkOf(r)
	}
	for id, roots := range groupRoots(durable) {
		byID[id].addRoots(ctx, s, roots)
	}
	var verdicts []*Verdict
	var done int64
	for _, c := range checks {
		if err := c.run(ctx, s, func(bytes int64) { done += bytes; progress(done) }); err != nil {
			return nil, err
		}
		verdicts = append(verdicts, &c.Verdict)
	}
	return verdicts, nil
}

type datasetCheck struct {
	Verdict
	needs map[File]need
}

// need is what manifests say of a segment; zero if they only name it.
type need struct{ size, rows int64 }

func (c *datasetCheck) addRoots(ctx context.Context, s *Store, roots []*root) {
	walker := rootWalker{store: s}
	for _, r := range roots {
		diff, err := walker.advance(ctx, r)
		if err != nil && !slices.ContainsFunc(c.Damage, func(known error) bool { return known.Error() == err.Error() }) {
			c.Damage = append(c.Damage, err)
		}
		c.addFiles(diff.addedFiles)
		for _, p := range diff.put {
			c.needs[p.File] = need{p.FileSize, max(c.needs[p.File].rows, p.Row+p.Rows)}
			for _, l := range p.Layers {
				c.needs[l.File] = need{l.FileSize, c.needs[l.File].rows}
			}
		}
	}
}

func (c *datasetCheck) addFiles(files []File) {
	for _, f := range files {
		if _, known := c.needs[f]; !known {
			c.needs[f] = need{}
		}
	}
}

func (c *datasetCheck) run(ctx context.Context, s *Store, read func(bytes int64)) error {
	files := slices.SortedFunc(maps.Keys(c.needs), func(a, b File) int { return cmp.Compare(a.Serial, b.Serial) })
	var mu sync.Mutex
	// More readers than cores keep the disk's queue full.
	return work.Parallel(ctx, len(files), 2*work.Cores(), func(ctx context.Context, i int) error {
		size, err := s.verifyFile(ctx, files[i], c.needs[files[i]])
		mu.Lock()
		defer mu.Unlock()
		c.Files, c.Bytes = c.Files+1, c.Bytes+size
		read(size)
		if err != nil {
			c.Damage = append(c.Damage, err)
		}
		return ctx.Err()
	})
}

func (s *Store) verifyFile(ctx context.Context, f File, want need) (size int64, err error) {
	seg, err := s.Segment(ctx, f)
	if err != nil {
		return 0, err
	}
	defer seg.Release()
	if want.size != 0 && want.size != seg.Size() || want.rows > seg.Rows() {
		return 0, fault.Corrupt.Errorf("segment %s has %d rows in %d bytes, and should have at least %d in %d",
			s.dir.Path(f.String()), seg.Rows(), seg.Size(), want.rows, want.size)
	}
	return seg.Size(), seg.Verify()
}
