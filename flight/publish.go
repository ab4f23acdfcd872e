package flight

import (
	"context"

	"github.com/flightd/flightd/internal/mount"
	"github.com/flightd/flightd/varlen"
)

// PublishedColumn is an array under the name that it has in a published table.
type PublishedColumn struct{ column mount.Column }

// Column names an array for [Service.Publish]. Clients see a large list of T.
func Column[T varlen.Element](name string, array *varlen.Array[T]) PublishedColumn {
	return PublishedColumn{mount.NewColumn(name, array)}
}

// Publish serves arrays as the columns of a read-only table, straight from their
// mappings. Each call from a client sees the rows that all the columns had
// committed when it began. The name must be free, and lasts until Unpublish or Close.
//
// The arrays stay the caller's, to append to and to close at any time. Once one is
// closed, calls in progress finish and new ones fail.
func (s *Service) Publish(name string, columns ...PublishedColumn) error {
	arrays := make([]mount.Column, len(columns))
	for i, c := range columns {
		arrays[i] = c.column
	}
	table, err := mount.NewTable(name, arrays...)
	if err != nil {
		return err
	}
	return s.server.Engine.Store.Publish(context.Background(), name, table)
}

// Unpublish frees a published name. Calls in progress finish.
func (s *Service) Unpublish(name string) error { return s.server.Engine.Store.Unpublish(name) }
