package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/catalog"
)

// Lasting reports whether a catalog that is rebuilt needs a record. The others serve
// only calls in progress and versions that are about to expire.
func Lasting(key string) bool {
	return !strings.HasPrefix(key, pastPrefix) && !strings.HasPrefix(key, txPrefix)
}

// SaveCatalog must succeed before anything is removed because the catalog lacks it.
func (s *Store) SaveCatalog(ctx context.Context) error {
	if s.peers == nil {
		return nil
	}
	return s.peers.SaveCatalog(ctx)
}

// MendCatalog replaces the file of a catalog of the store's own, if that is damaged.
func (s *Store) MendCatalog() error {
	damaged, err := s.local.Mend()
	if damaged && err == nil {
		s.opts.Logger.Error("the catalog was damaged, and has been written again", "file", s.dir.Path(catalog.FileName))
	}
	return err
}

// ForgetStates drops what is cached by id and seq, which a catalog that has been rebuilt
// may give to other commits.
func (s *Store) ForgetStates() {
	s.trackersInvalid.Store(true)
	s.states.keep(nil)
}

// EachNewest visits the users' datasets of a kind as of one instant, without pinning
// their files. It goes on after an error.
func (s *Store) EachNewest(ctx context.Context, kind Kind, visit func(*Snapshot) error) error {
	records, err := s.catalog.List(ctx, namePrefix)
	return errors.Join(err, s.eachOf(ctx, records, kind, visit))
}

func (s *Store) eachOf(ctx context.Context, records []catalog.Record, kind Kind, visit func(*Snapshot) error) (err error) {
	for _, record := range records {
		name, named := strings.CutPrefix(record.Key, namePrefix)
		r, failure := decode[root](record)
		if failure == nil && named && r.Kind == kind {
			var st *state
			if st, failure = s.load(ctx, r); failure == nil {
				failure = visit(st.snapshot(name, r.Version))
			}
		}
		err = errors.Join(err, failure)
	}
	return err
}

// Need is the files of a dataset's newest version, or of a tagged one.
type Need struct {
	Name  string
	Kind  Kind
	Files []File
	// Err is why they are not all known.
	Err error
}

// Needs lists what the users' datasets need.
func (s *Store) Needs(ctx context.Context) (needs []Need, err error) {
	v, err := s.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	names, walker := v.indexTagSets(), rootWalker{store: s}
	slices.SortStableFunc(v.roots, func(a, b entry[root]) int {
		return cmp.Or(bytes.Compare(a.value.ID[:], b.value.ID[:]), cmp.Compare(a.value.Seq, b.value.Seq))
	})
	for _, r := range v.roots {
		name, named := strings.CutPrefix(r.Key, namePrefix)
		if !named {
			if name, named = names[parseTagSet(r.Key)]; !named {
				continue
			}
			name = fmt.Sprintf("%s (tag %s)", name, tagName(r.Key))
		}
		if walker.current != nil && walker.current.ID != r.value.ID {
			walker = rootWalker{store: s}
		}
		need := Need{Name: name, Kind: r.value.Kind}
		if _, need.Err = walker.advance(ctx, r.value); need.Err == nil {
			need.Files = walker.current.files()
		} else {
			need.Files = listExclusiveFiles(r.value.Manifests, nil, nil)
		}
		needs = append(needs, need)
	}
	slices.SortFunc(needs, func(a, b Need) int { return strings.Compare(a.Name, b.Name) })
	return needs, ctx.Err()
}

// KeepRivals adds to a catalog the datasets among rivals, which were written on another
// line of its history, and returns their names. One whose name or id is taken gets another.
func KeepRivals(records map[string]catalog.Record, rivals []catalog.Record) (names []string, err error) {
	byID := map[ID]*root{}
	for key, record := range records {
		if strings.HasPrefix(key, namePrefix) {
			r, err := decode[root](record)
			if err != nil {
				return nil, err
			}
			byID[r.ID] = r
		}
	}
	names, kept := []string{}, map[ID]*root{} // by the rival's tag set
	for _, rival := range slices.SortedFunc(slices.Values(rivals), func(a, b catalog.Record) int { return strings.Compare(a.Key, b.Key) }) {
		name, named := strings.CutPrefix(rival.Key, namePrefix)
		if !named && !strings.HasPrefix(rival.Key, tagPrefix) {
			continue
		}
		t, err := decode[tag](rival)
		if err != nil {
			return nil, err
		}
		if !named {
			owner := kept[parseTagSet(rival.Key)]
			if r := byID[t.ID]; owner == nil && r != nil && r.same(&t.root) {
				owner = r
			}
			if owner != nil {
				t.ID = owner.ID
				if key := tagKey(owner.getTagSet(), tagName(rival.Key)); records[key].Value == nil {
					records[key] = catalog.Record{Key: key, Value: encode(*t)}
				}
			}
			continue
		}
		r := t.root
		if byID[r.ID] != nil && !byID[r.ID].same(&r) {
			sum := sha256.Sum256(rival.Value) // so that a second recovery does the same
			r.ID, r.TagSet = ID(sum[:len(r.ID)]), ID{}
		}
		if byID[r.ID] != nil {
			continue
		}
		for i, stem := 1, name; records[namePrefix+name].Value != nil; i++ {
			name = fmt.Sprintf("%s.diverged-%d", strings.ToValidUTF8(stem[:min(len(stem), maxNameBytes-20)], ""), i)
		}
		records[namePrefix+name] = catalog.Record{Key: namePrefix + name, Value: encode(r)}
		names, byID[r.ID], kept[t.getTagSet()] = append(names, name), &r, &r
	}
	return names, nil
}

func (r *root) same(other *root) bool {
	return r.Seq == other.Seq && slices.Equal(r.Manifests, other.Manifests) && bytes.Equal(r.Tail, other.Tail)
}
