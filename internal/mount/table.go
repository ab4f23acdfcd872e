// Package mount shows varlen arrays to the store as the columns of a published
// table: a host's own arrays, or a directory that another process is writing.
//
// Each call pins a view of every array, and has the rows that all of them have.
// A batch is windows of those views, with only its offsets copied, to start at 0.
package mount

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/varlen"
)

// Table publishes arrays that stay their owner's.
type Table struct {
	name    string
	id      store.ID
	schema  *arrowipc.Schema
	memory  varlen.Memory
	columns []Column
}

// NewTable returns a table of one or more columns.
func NewTable(name string, columns ...Column) (*Table, error) {
	if len(columns) == 0 {
		return nil, fault.Invalid.Errorf("table %.300q needs at least one column", name)
	}
	t := &Table{name: name, memory: columns[0].memory, columns: columns}
	identity := fmt.Appendf(nil, "%q", name)
	var fields []*arrowipc.Field
	for i, c := range columns {
		if c.pin == nil {
			return nil, fault.Invalid.Errorf("column %d of table %.300q has no array", i, name)
		}
		if n := c.field.Name; n == "" || !utf8.ValidString(n) || slices.ContainsFunc(fields, func(f *arrowipc.Field) bool { return f.Name == n }) {
			return nil, fault.Invalid.Errorf("the name %.64q of a column of table %.300q is empty, repeated or not UTF-8", n, name)
		}
		if t.memory == varlen.MemoryDAX || c.memory == varlen.MemoryVolatile {
			t.memory = c.memory // the least of them
		}
		fields, identity = append(fields, c.field), fmt.Appendf(identity, " %q %x", c.field.Name, c.id)
	}
	sum := sha256.Sum256(identity)
	t.id, t.schema = store.ID(sum[:]), arrowipc.SchemaOf(nil, fields...)
	return t, nil
}

// Pin implements store.Publisher.
func (t *Table) Pin() (store.Published, error) {
	p, err := t.pin()
	return p, failure(t.name, err)
}

func (t *Table) pin() (store.Published, error) {
	s := &source{table: t}
	for _, c := range t.columns {
		pinned, err := c.pin()
		if err != nil {
			s.Unpin()
			return nil, err
		}
		s.columns = append(s.columns, pinned)
	}
	return s, nil
}

// Close implements store.Publisher.
func (t *Table) Close() {}

// failure names the table in an error of its arrays, and gives that a class.
func failure(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fault.Corrupt):
		return fault.Corrupt.Errorf("table %.300q: %w", name, err)
	}
	return fault.Unavailable.Errorf("table %.300q: %w", name, err)
}
