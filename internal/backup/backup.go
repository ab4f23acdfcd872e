// Package backup writes the reply to protocol.BackupOp out as a data directory.
package backup

import (
	"errors"
	"iter"
	"path/filepath"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
)

// draft holds the format file until all the others are durable. Without that
// file, neither a server nor a check takes the directory for a whole one.
const draft = store.FormatFile + ".new"

// Write stores a reply durably in dir, which must be empty, and tells progress
// the bytes so far. If it fails, it removes what it wrote. base, which may be nil, has
// the segments that the request listed.
func Write(dir, base *pmem.Dir, reply iter.Seq2[arrow.Record, error], progress func(bytes int64)) error {
	switch names, err := dir.List(); {
	case err != nil:
		return err
	case len(names) > 0:
		return fault.Exists.Errorf("%s already holds %q; a backup needs a new or empty directory, and --base can name an earlier one to add to", dir.Path(""), names[0])
	}
	c := copier{dir: dir, base: base}
	err := c.copy(reply, progress)
	if err != nil {
		_ = c.closeFile()
		for _, name := range c.created {
			_ = dir.Remove(name) // what stays is marked as unfinished
		}
	}
	return err
}

type copier struct {
	dir, base *pmem.Dir
	created   []string
	name      string // as the server gave it
	file      *pmem.Writer
}

var errNotABackup = errors.New("the server's reply is not a whole backup")

func (c *copier) copy(reply iter.Seq2[arrow.Record, error], progress func(int64)) error {
	var done int64
	for record, err := range reply {
		if err != nil {
			return err
		} else if record.NumCols() != 2 {
			return errNotABackup
		}
		names, isText := record.Column(0).(*array.String)
		pieces, isBinary := record.Column(1).(*array.Binary)
		if !isText || !isBinary {
			return errNotABackup
		}
		for i := range names.Len() {
			if err := c.add(names.Value(i), pieces.Value(i)); err != nil {
				return err
			}
			done += int64(pieces.ValueLen(i))
		}
		progress(done)
	}
	if c.name != store.FormatFile {
		return errNotABackup
	}
	if err := errors.Join(c.closeFile(), c.dir.Sync()); err != nil {
		return err
	}
	if err := c.dir.Rename(draft, store.FormatFile); err != nil {
		return err
	}
	return c.dir.Sync()
}

func (c *copier) add(name string, piece []byte) (err error) {
	if c.file == nil || name != c.name {
		if !filepath.IsLocal(name) || filepath.Base(name) != name {
			return fault.Invalid.Errorf("the server's backup has a file named %.100q, which is not a plain name", name)
		}
		if err := c.closeFile(); err != nil {
			return err
		}
		c.name = strings.Clone(name) // name views the record
		switch {
		case len(piece) == 0:
			return c.inherit()
		case name == store.FormatFile:
			return c.create(draft, piece)
		}
		return c.create(c.name, piece)
	}
	_, err = c.file.Write(piece)
	return err
}

func (c *copier) create(name string, piece []byte) (err error) {
	if c.file, err = c.dir.Create(name); err != nil {
		return err
	}
	c.created = append(c.created, name)
	_, err = c.file.Write(piece)
	return err
}

func (c *copier) closeFile() error {
	file := c.file
	if c.file = nil; file == nil {
		return nil
	}
	return errors.Join(file.Sync(), file.Close())
}
