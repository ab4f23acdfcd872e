package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

const (
	// FormatFile marks a data directory.
	FormatFile = "FORMAT"
	// LocalDir is where a cluster's node stores what no other node refers to.
	LocalDir = "local"
	// LatestFormat is the format that this release writes; it reads every earlier one. A
	// format covers the directory's layout, its files and the catalog's records.
	LatestFormat = 3
)

type format struct {
	Version int    `json:"flightd_format"`
	Cluster string `json:"cluster,omitempty"`
}

func (f format) encode() []byte {
	text, _ := json.Marshal(f) // it holds nothing that JSON cannot
	return append(text, '\n')
}

// openCatalog checks the directory's format before anything is written to it.
// It refuses whatever would make committed segments look unused, and raises an earlier
// format so that earlier releases refuse the directory.
func (s *Store) openCatalog(ctx context.Context) error {
	want := format{Version: LatestFormat}
	if shared := s.opts.Shared; shared != nil {
		want.Cluster = shared.Name
		s.catalog, s.peers, s.grace = shared.Catalog, shared.Peers, shared.Grace
	}
	names, err := s.dir.List()
	if err != nil {
		return err
	}
	formatted := slices.Contains(names, FormatFile)
	if formatted {
		err = upgradeFormat(s.dir, want, names)
	} else if slices.ContainsFunc(names, func(name string) bool { _, ok := ParseFile(name); return ok }) {
		err = fault.Corrupt.Errorf("%s is missing from a directory that holds segments", s.dir.Path(FormatFile))
	}
	if err != nil {
		return err
	}
	if s.peers == nil {
		if formatted && !slices.Contains(names, catalog.FileName) {
			return fault.Corrupt.Errorf("%s is missing", s.dir.Path(catalog.FileName))
		}
		if s.dir.Unlocked() {
			return s.followCatalog(formatted)
		}
		if s.local, err = catalog.OpenLocal(s.dir); err != nil {
			return err
		}
		s.catalog = s.local
		if err := s.forgetVolatile(ctx); err != nil {
			return err
		}
	}
	if formatted {
		return nil
	}
	return writeFormat(s.dir, want, names)
}

// CheckShared refuses a directory that holds the data of a single node, before
// that node has made itself known to a cluster.
func CheckShared(dir *pmem.Dir) error {
	names, err := dir.List()
	if slices.Contains(names, catalog.FileName) {
		return fault.Invalid.Errorf("%s holds the data of a single node; give this node an empty directory, and copy the data in with flightd cluster import",
			dir.Path(""))
	}
	return err
}

// ClusterOf returns the cluster that a data directory belongs to, if any.
func ClusterOf(dir *pmem.Dir) (string, error) {
	have, err := readFormat(dir)
	return have.Cluster, err
}

func readFormat(dir *pmem.Dir) (have format, err error) {
	mapping, err := dir.Map(FormatFile)
	if err != nil {
		return have, err
	}
	defer mapping.Release()
	switch err := json.Unmarshal(mapping.Bytes(), &have); {
	case err != nil || have.Version < 1:
		return have, fault.Corrupt.Errorf("%s does not state a format", dir.Path(FormatFile))
	case have.Version > LatestFormat:
		return have, fault.Invalid.Errorf("%s states format %d, and this release reads up to %d; use a newer flightd",
			dir.Path(FormatFile), have.Version, LatestFormat)
	}
	return have, nil
}

// upgradeFormat checks that a directory belongs to the expected cluster, and raises its
// format unless it is read-only.
func upgradeFormat(dir *pmem.Dir, expected format, names []string) error {
	stored, err := readFormat(dir)
	switch {
	case err != nil:
		return err
	case stored.Cluster != expected.Cluster:
		return fault.Invalid.Errorf("%s says that this data belongs to cluster %s, and it was opened for cluster %s",
			dir.Path(FormatFile), cmp.Or(stored.Cluster, "(none)"), cmp.Or(expected.Cluster, "(none)"))
	case stored == expected || dir.ReadOnly():
		return nil
	}
	return writeFormat(dir, expected, names)
}

func writeFormat(dir *pmem.Dir, f format, names []string) error {
	const draft = FormatFile + ".new"
	if slices.Contains(names, draft) {
		if err := dir.Remove(draft); err != nil {
			return err
		}
	}
	w, err := dir.Create(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(w.WriteAt(0, f.encode()), w.Sync(), w.Close()); err != nil {
		return err
	}
	if err := dir.Rename(draft, FormatFile); err != nil {
		return err
	}
	return dir.Sync()
}

// forgetVolatile removes the records of tables whose memory is gone.
func (s *Store) forgetVolatile(ctx context.Context) error {
	if s.dir.ReadOnly() {
		return nil
	}
	view, err := s.readCatalog(ctx)
	if err != nil {
		return err
	}
	var stale []catalog.Change
	for _, r := range view.roots {
		if r.value.Volatile {
			stale = append(stale, r.Delete())
		}
	}
	for _, p := range view.past {
		if p.value.Root.Volatile {
			stale = append(stale, p.Delete())
		}
	}
	return s.swapInOrder(ctx, stale)
}
