package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

// Kind says what a dataset's spec and parts mean.
type Kind string

// The kinds of dataset.
const (
	Table    Kind = "table"
	Sketches Kind = "sketches"
	Array    Kind = "array"
)

// Prefixes of the store's keys in the catalog.
const (
	namePrefix   = "name/"
	hiddenPrefix = "hidden/"
	pastPrefix   = "past/"
	tagPrefix    = "tag/"
	txPrefix     = "tx/"
	consumedKey  = "consumed"
)

const maxNameBytes = 255

// root is a dataset's record in the catalog.
type root struct {
	ID   ID   `json:"id"`
	Kind Kind `json:"kind"`
	// Version counts the commits that users see; Seq counts compactions too.
	Version int64 `json:"version"`
	Seq     int64 `json:"seq"`
	// Since is the oldest version that has only been appended to.
	Since    int64 `json:"since"`
	Volatile bool  `json:"volatile,omitempty"`
	// Manifests apply in order, then Tail: a manifest too small for a file.
	Manifests []manifestFile `json:"manifests,omitempty"`
	Tail      []byte         `json:"tail,omitempty"`
	// Expires is when the sweep drops the dataset. Only stages have it.
	Expires time.Time `json:"expires,omitzero"`
	// For is the name that a stage was written under.
	For string `json:"for,omitempty"`
	// TagSet, if set, replaces ID in the keys of the dataset's tags. An import replaces
	// all tags atomically by changing it.
	TagSet ID `json:"tag_set,omitzero"`
}

func (r *root) getTagSet() ID { return cmp.Or(r.TagSet, r.ID) }

type manifestFile struct {
	File File `json:"file"`
	Size int  `json:"size"`
}

func (r *root) covers(version int64) bool { return r.Since <= version && version <= r.Version }

// rootCache keeps the roots that were last decoded, because a lookup reads its
// dataset's for every batch.
type rootCache [64]atomic.Pointer[decodedRoot]

type decodedRoot struct {
	root
	from string
}

// decode returns a copy, whose slices are shared and must not be written to.
func (c *rootCache) decode(record catalog.Record) (*root, error) {
	place := &c[xxhash.Sum64String(record.Key)%uint64(len(c))]
	if last := place.Load(); last != nil && last.from == string(record.Value) {
		return new(last.root), nil
	}
	r, err := decode[root](record)
	if r != nil {
		place.Store(&decodedRoot{*r, string(record.Value)})
	}
	return r, err
}

// past is the record of a root that was replaced or dropped. It retains all of that
// root's files, independently of the dataset's other records.
type past struct {
	Root    root      `json:"root"`
	Expires time.Time `json:"expires"`
	// Dropped marks a dataset's last record. Its expiry covers every ticket, so
	// the earlier records need not outlast it.
	Dropped bool `json:"dropped,omitempty"`
	// Name is the one that the dataset was dropped under.
	Name string `json:"name,omitempty"`
	// Read marks a record whose expiry a reader has put off.
	Read bool `json:"read,omitempty"`
	// Purged marks a record that is kept only for the reads in progress.
	Purged bool `json:"purged,omitempty"`
	// NameOnly marks a Dropped record that has expired before the dataset's earlier ones.
	// It retains no file, and stays because access to those is checked against Name.
	NameOnly bool `json:"name_only,omitzero"`
}

// expiry is when p can go. dropped is the dataset's Dropped record, or nil.
func (p *past) expiry(dropped *past) time.Time {
	if dropped != nil && dropped.Expires.Before(p.Expires) && !p.Read {
		return dropped.Expires
	}
	return p.Expires
}

func (p past) put() catalog.Change {
	return catalog.Record{Key: pastKey(p.Root.ID, p.Root.Version, p.Root.Seq)}.Put(encode(p))
}

// lease is the record of a transaction that is open on some node.
type lease struct {
	Tx      ID        `json:"tx"`
	Expires time.Time `json:"expires"`
}

// pastKey sorts a dataset's past records from oldest to newest.
func pastKey(id ID, version, seq int64) string {
	return fmt.Sprintf("%s%s/%016x/%016x", pastPrefix, id, version, seq)
}

func datasetKey(name string, hidden bool) (string, error) {
	if hidden {
		return hiddenPrefix + name, nil
	}
	return namePrefix + name, checkName("name", name)
}

func checkName(noun, name string) error {
	if len(name) < 1 || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fault.Invalid.Errorf("the %s %.300q is not UTF-8 text of 1 to %d bytes without control characters", noun, name, maxNameBytes)
	}
	return nil
}

// decode parses a record's value. It returns nil for an absent record.
func decode[T any](record catalog.Record) (*T, error) {
	if record.Revision == 0 {
		return nil, nil
	}
	value := new(T)
	if err := json.Unmarshal(record.Value, value); err != nil {
		return nil, fault.Corrupt.Errorf("catalog record %q: %w", record.Key, err)
	}
	return value, nil
}

func encode[T root | past | lease | consumed | tag](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // these types hold nothing that JSON cannot
	}
	return data
}

// Missing is the error for a dataset that does not exist.
func Missing(name string) error { return fault.NotFound.Errorf("no dataset is named %q", name) }

func checkKind(name string, have, want Kind) error {
	if want == "" || have == want {
		return nil
	}
	return fault.Invalid.Errorf("dataset %q is of kind %s, and this needs one of kind %s", name, have, want)
}

func taken(name string) error {
	return fault.Exists.Errorf("dataset %q already exists; choose another name, or overwrite it", name)
}
