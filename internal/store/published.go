package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/flightd/flightd/internal/fault"
)

// Publisher has a table that lies outside the store and only grows. The store
// lends it a name, and shows it as a dataset of one part, whose version is one
// more than its rows. Nothing about it is stored.
type Publisher interface {
	// Pin holds the newest commit until it is released, even past Close.
	Pin() (Published, error)
	Close()
}

// Published is one commit of a Publisher.
type Published interface {
	ID() ID
	Spec() []byte
	Rows() int64
	// Bytes returns the size of the first rows.
	Bytes(rows int64) (int64, error)
	// Memory names the kind of memory that the rows lie in.
	Memory() string
	Unpin()
}

type publications struct {
	byName sync.Map // of Publisher
	byFile sync.Map // of Published, under the File of its snapshot's part
}

var errPublished = errors.New("is published from a varlen array, and can only be read")

// Publish gives p a name that no dataset has. If it succeeds, it takes p over.
func (s *Store) Publish(ctx context.Context, name string, p Publisher) error {
	if s.peers != nil {
		return fault.Invalid.Errorf("dataset %.300q cannot be published in a cluster, whose other nodes cannot read its files", name)
	}
	unlock, err := s.names.Lock(ctx, namePrefix+name)
	if err != nil {
		return err
	}
	defer unlock()
	_, stored, err := s.get(ctx, name, false)
	if stored != nil || errors.Is(err, errPublished) {
		return fault.Exists.Errorf("dataset %q already exists; publish under another name", name)
	}
	if err == nil {
		s.published.byName.Store(name, p)
	}
	return err
}

// Unpublish frees a published name. Open snapshots stay readable.
func (s *Store) Unpublish(name string) error {
	p, ok := s.published.byName.LoadAndDelete(name)
	if !ok {
		return fault.NotFound.Errorf("dataset %.300q is not published", name)
	}
	p.(Publisher).Close()
	return nil
}

// PublishedNames returns the published names, in order.
func (s *Store) PublishedNames() (names []string) {
	for name := range s.published.byName.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}

// Published returns the commit that f stands for while its snapshot is open, or
// nil if f is a segment.
func (s *Store) Published(f File) Published {
	if f.Tx != (ID{}) {
		return nil
	}
	found, _ := s.published.byFile.Load(f)
	p, _ := found.(Published)
	return p
}

// refusePublished keeps every change away from a published name.
func (s *Store) refusePublished(name string, hidden bool) error {
	if _, ok := s.published.byName.Load(name); ok && !hidden {
		return fault.Invalid.Errorf("dataset %q %w", name, errPublished)
	}
	return nil
}

// openPublished returns nothing if ref does not mean a published table.
func (s *Store) openPublished(ref Ref) (*Snapshot, error) {
	publisher, ok := s.published.byName.Load(ref.Name)
	if !ok || ref.Hidden {
		return nil, nil
	}
	p, err := publisher.(Publisher).Pin()
	if err != nil {
		return nil, err
	}
	if ref.ID != (ID{}) && ref.ID != p.ID() {
		p.Unpin()
		return nil, nil
	}
	snap, err := s.snapshotOf(p, ref)
	if err != nil {
		p.Unpin()
	}
	return snap, err
}

func (s *Store) snapshotOf(p Published, ref Ref) (*Snapshot, error) {
	if err := checkKind(ref.Name, Table, ref.Kind); err != nil {
		return nil, err
	}
	if ref.Tag != "" {
		return nil, missingTag(ref.Name, ref.Tag)
	}
	if ref.Tag != "" {
		return nil, fault.NotFound.Errorf("dataset %q is published, and so has no tag %.300q", ref.Name, ref.Tag)
	}
	part := Part{File: File{Serial: rand.Uint64()}, Rows: p.Rows()}
	if ref.Version < 0 || ref.Version > p.Rows()+1 {
		return nil, fault.NotFound.Errorf("dataset %q has no version %d; its newest is %d", ref.Name, ref.Version, p.Rows()+1)
	} else if ref.Version > 0 {
		part.Rows = ref.Version - 1
	}
	var err error
	if part.Bytes, err = p.Bytes(part.Rows); err != nil {
		return nil, err
	}
	st := newState()
	st.root, st.spec = root{ID: p.ID(), Kind: Table, Version: part.Rows + 1}, p.Spec()
	if st.rows, st.bytes = part.Rows, part.Bytes; part.Rows > 0 {
		st.parts.ReplaceOrInsert(part)
	}
	snap := st.snapshot(ref.Name, st.Version)
	s.published.byFile.Store(part.File, p)
	snap.Published, snap.unpin = p, func() {
		s.published.byFile.Delete(part.File)
		p.Unpin()
	}
	return snap, nil
}

// withPublished adds the published tables to a listing.
func (s *Store) withPublished(refs []Ref) []Ref {
	for _, name := range s.PublishedNames() {
		refs = append(refs, Ref{Name: name, Kind: Table})
	}
	slices.SortFunc(refs, func(a, b Ref) int { return strings.Compare(a.Name, b.Name) })
	return refs
}
