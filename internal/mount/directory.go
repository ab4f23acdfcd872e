package mount

import (
	"errors"
	"io"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/varlen"
)

// Directory publishes whichever array is at a path, as the column "values".
type Directory struct {
	name, path string

	mu     sync.Mutex
	table  *Table    // nil while the path has no array
	array  io.Closer // table's
	ids    map[store.ID]bool
	closed bool
}

// Open follows the array in a directory, which must exist.
func Open(name, path string) (*Directory, error) {
	d := &Directory{name: name, path: path, ids: map[store.ID]bool{}}
	if err := d.open(); err != nil {
		return nil, err
	}
	return d, nil
}

var followers = map[arrow.Type]func(path string) (Column, io.Closer, error){
	arrow.INT8: follow[int8], arrow.INT16: follow[int16], arrow.INT32: follow[int32], arrow.INT64: follow[int64],
	arrow.UINT8: follow[uint8], arrow.UINT16: follow[uint16], arrow.UINT32: follow[uint32], arrow.UINT64: follow[uint64],
	arrow.FLOAT32: follow[float32], arrow.FLOAT64: follow[float64],
}

func follow[T varlen.Element](path string) (Column, io.Closer, error) {
	a, err := varlen.Open[T](path, varlen.Options{Follow: true})
	return NewColumn("values", a), a, err
}

func (d *Directory) open() error {
	element, err := varlen.ElementType(d.path)
	if err != nil {
		return err
	}
	column, array, err := followers[element.ID()](d.path)
	if err != nil {
		return err
	}
	t, err := NewTable(d.name, column)
	if err != nil {
		return errors.Join(err, array.Close())
	}
	if d.ids[t.id] { // the files may have been overwritten in place
		t.id = store.NewID()
	}
	d.table, d.array, d.ids[t.id] = t, array, true
	return nil
}

// Pin implements store.Publisher.
func (d *Directory) Pin() (store.Published, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p, err := d.pin()
	if errors.Is(err, varlen.ErrReplaced) {
		d.drop()
		p, err = d.pin()
	}
	return p, failure(d.name, err)
}

func (d *Directory) pin() (store.Published, error) {
	if d.closed {
		return nil, varlen.ErrClosed
	}
	if d.table == nil {
		if err := d.open(); err != nil {
			return nil, err
		}
	}
	return d.table.pin()
}

func (d *Directory) drop() {
	if d.table != nil {
		_ = d.array.Close() // nothing was written
	}
	d.table, d.array = nil, nil
}

// Close implements store.Publisher. It may be called again.
func (d *Directory) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drop()
	d.closed = true
}
