package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/fault"
)

const (
	// A manifest has the later version only if one of its parts has layers.
	plainManifest, layeredManifest = 1, 2
	// maxTail is the largest manifest that rides in the root record, which
	// saves most small commits a file and its sync.
	maxTail = 768
)

// manifest is the net effect of a run of commits.
type manifest struct {
	spec    []byte // nil if unchanged
	put     []Part
	deleted []int64 // applied before put
	commits []commit
}

// commit is what is remembered of a version: enough to answer a retry, and to
// read the version as a prefix of a table that has only grown.
type commit struct {
	version int64
	rows    int64
	written int64
	token   [16]byte
	time    int64 // in Unix milliseconds; 0 if it was not recorded
}

// then returns the effect of m followed by next.
func (m manifest) then(next manifest) manifest {
	put := make(map[int64]Part, len(m.put)+len(next.put))
	deleted := make(map[int64]bool, len(m.deleted)+len(next.deleted))
	for _, step := range []manifest{m, next} {
		for _, key := range step.deleted {
			delete(put, key)
			deleted[key] = true
		}
		for _, part := range step.put {
			delete(deleted, part.Key)
			put[part.Key] = part
		}
	}
	if next.spec != nil {
		m.spec = next.spec
	}
	m.put = slices.SortedFunc(maps.Values(put), func(a, b Part) int { return cmp.Compare(a.Key, b.Key) })
	m.deleted = slices.Sorted(maps.Keys(deleted))
	m.commits = slices.Concat(m.commits, next.commits)
	return m
}

// encode lays the manifest out as docs/formats.md describes.
func (m manifest) encode() []byte {
	var b []byte
	ints := func(values ...int64) {
		for _, v := range values {
			b = binary.AppendVarint(b, v)
		}
	}
	blob := func(data []byte) {
		ints(int64(len(data)))
		b = append(b, data...)
	}
	numbers := map[File]int64{}
	file := func(f File, size int64) {
		number, seen := numbers[f]
		if !seen {
			number = int64(len(numbers))
			numbers[f] = number
		}
		ints(number)
		if !seen {
			blob([]byte(f.String()))
			ints(size)
		}
	}
	version := int64(plainManifest)
	if slices.ContainsFunc(m.put, func(p Part) bool { return len(p.Layers) > 0 }) {
		version = layeredManifest
	}
	ints(version)
	blob(m.spec)

	ints(int64(len(m.put)))
	var previous int64
	for _, p := range m.put {
		ints(p.Key-previous, p.Row, p.Rows, p.Bytes)
		file(p.File, p.FileSize)
		previous = p.Key
		if version == layeredManifest {
			ints(int64(len(p.Layers)))
		}
		for _, l := range p.Layers {
			file(l.File, l.FileSize)
			ints(int64(l.Role), int64(len(l.Columns)))
			for i, column := range l.Columns {
				ints(int64(column - i))
			}
		}
	}

	ints(int64(len(m.deleted)))
	ints(m.deleted...)

	ints(int64(len(m.commits)))
	for _, c := range m.commits {
		ints(c.version, c.rows, c.written)
		blob(binary.AppendVarint(c.token[:], c.time))
	}
	return b
}

// cursor reads a manifest. After an error it yields zeros.
type cursor struct {
	rest   []byte
	failed bool
	files  []Usage // by number
}

func (c *cursor) int() int64 {
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.rest, c.failed = nil, true
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

// count reads a number of items that take at least a byte each.
func (c *cursor) count() int {
	n := c.int()
	if n < 0 || n > int64(len(c.rest)) {
		c.rest, c.failed = nil, true
		return 0
	}
	return int(n)
}

func (c *cursor) blob() []byte {
	n := c.count()
	data := c.rest[:n]
	c.rest = c.rest[n:]
	return data
}

func decodeManifest(data []byte) (m manifest, err error) {
	c := &cursor{rest: data}
	version := c.int()
	if version != plainManifest && version != layeredManifest {
		return m, fault.Corrupt.Errorf("manifest has format %d, and this release reads up to %d", version, layeredManifest)
	}
	if spec := c.blob(); len(spec) > 0 {
		m.spec = bytes.Clone(spec)
	}
	m.put = c.parts(version == layeredManifest)
	for range c.count() {
		m.deleted = append(m.deleted, c.int())
	}
	for n := c.count(); n > 0 && !c.failed; n-- {
		next := commit{version: c.int(), rows: c.int(), written: c.int()}
		tail := c.blob()
		next.time, _ = binary.Varint(tail[copy(next.token[:], tail):])
		m.commits = append(m.commits, next)
	}
	if c.failed || len(c.rest) > 0 {
		return manifest{}, fault.Corrupt.Errorf("manifest is malformed")
	}
	return m, nil
}

func (c *cursor) parts(layered bool) (parts []Part) {
	var key int64
	for n := c.count(); n > 0 && !c.failed; n-- {
		key += c.int()
		p := Part{Key: key, Row: c.int(), Rows: c.int(), Bytes: c.int()}
		p.File, p.FileSize = c.file()
		if layered {
			p.Layers = c.layers()
		}
		parts = append(parts, p)
	}
	return parts
}

func (c *cursor) layers() (layers []Layer) {
	for n := c.count(); n > 0 && !c.failed; n-- {
		var l Layer
		l.File, l.FileSize = c.file()
		l.Role = int(c.int())
		for i := range c.count() {
			l.Columns = append(l.Columns, int(c.int())+i)
		}
		layers = append(layers, l)
	}
	return layers
}

// file reads a file's number and, where it first appears, its name and size.
func (c *cursor) file() (f File, size int64) {
	switch number := c.int(); {
	case number == int64(len(c.files)):
		c.failed = f.UnmarshalText(c.blob()) != nil || c.failed
		size = c.int()
		c.files = append(c.files, Usage{File: f, Size: size})
	case number >= 0 && number < int64(len(c.files)):
		f, size = c.files[number].File, c.files[number].Size
	default:
		c.failed = true
	}
	return f, size
}

// readManifest decodes a manifest file. A task that meets a damaged segment moves
// to another node, but every node needs the manifests, so it mends those.
func (s *Store) readManifest(ctx context.Context, f File) (manifest, error) {
	data, err := s.readBlob(ctx, f)
	if errors.Is(err, fault.Corrupt) && s.peers != nil && s.peers.Replace(ctx, f) == nil {
		s.opts.Logger.Error("a damaged manifest was replaced with another node's copy", "error", err)
		s.Unmap(f)
		data, err = s.readBlob(ctx, f)
	}
	if err != nil {
		return manifest{}, err
	}
	m, err := decodeManifest(data)
	if err != nil {
		return m, fault.Corrupt.Errorf("file %s: %w", f, err)
	}
	return m, nil
}

// record adds m to r's manifests.
// It merges m into each predecessor that is not over twice its size, so sizes
// fall geometrically and a root lists only a logarithm of its commits.
func (tx *Tx) record(ctx context.Context, r *root, m manifest) (err error) {
	if tx.purging {
		r.Seq += maxTags
	}
	var older manifest
	if r.Tail != nil {
		if older, err = decodeManifest(r.Tail); err != nil {
			return err
		}
	}
	var data []byte
	for {
		m = older.then(m)
		m.commits = slices.DeleteFunc(m.commits, func(c commit) bool { return c.version < r.oldestCommit() })
		if len(r.Manifests) == 0 {
			m.deleted = nil
		}
		data = m.encode()
		last := len(r.Manifests) - 1
		if last < 0 || !tx.purging && (r.Manifests[last].Size > 2*len(data) || len(data) <= maxTail) {
			break
		}
		if older, err = tx.store.readManifest(ctx, r.Manifests[last].File); err != nil {
			return err
		}
		r.Manifests = r.Manifests[:last]
	}
	if len(data) <= maxTail {
		r.Tail = data
		return nil
	}
	file, err := tx.writeBlob(int(r.ID[0])%tx.store.Slots(), r.Volatile, data)
	if err != nil {
		return err
	}
	r.Tail, r.Manifests = nil, append(slices.Clone(r.Manifests), manifestFile{file, len(data)})
	return nil
}
