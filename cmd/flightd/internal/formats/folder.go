package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
)

// A Folder is a table being written as shards. They are kept in a hidden folder
// inside it until Close, which puts them in place and adds Spark's _SUCCESS.
type Folder struct {
	path, draft string
	made        bool // whether path is ours to remove
	opts        WriteOptions
	importer    *arrowipc.Importer
	schema      *arrow.Schema

	names      []string
	sink       *Sink
	writer     TableWriter
	size, room int64 // of a shard, and left in this one
}

// CreateFolder starts writing shards of about size bytes of Arrow data, by
// default as Parquet, into a new or empty folder. The caller must call Discard.
func CreateFolder(path string, schema *arrow.Schema, size int64, opts WriteOptions) (_ *Folder, err error) {
	opts.Format = cmp.Or(opts.Format, Parquet)
	f := &Folder{path: path, opts: opts, schema: schema, size: size}
	if f.importer, err = arrowipc.NewImporter(schema); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if f.made = errors.Is(err, fs.ErrNotExist); f.made {
		err = os.MkdirAll(path, 0o777)
	}
	if len(entries) > 0 {
		return nil, fault.Invalid.Errorf("the folder already holds %q, and old files would mix with the shards; name a new or empty one", entries[0].Name())
	}
	if err == nil {
		f.draft, err = os.MkdirTemp(path, ".flightd-")
	}
	if err == nil {
		err = f.startShard() // an empty table has one too, for its schema
	}
	if err != nil {
		f.Discard()
		return nil, err
	}
	return f, nil
}

func (f *Folder) startShard() (err error) {
	name := fmt.Sprintf("part-%05d.%s", len(f.names), f.opts.Format)
	if f.sink, err = Create(filepath.Join(f.draft, name), nil, f.opts); err != nil {
		return err
	}
	f.names, f.room = append(f.names, name), f.size
	f.writer, err = f.sink.Table(f.schema)
	return err
}

func (f *Folder) endShard() error {
	defer f.sink.Close()
	if err := f.writer.Close(); err != nil {
		return err
	}
	return f.sink.Commit()
}

// Write adds rows, and starts a new shard whenever one is full.
func (f *Folder) Write(rec arrow.Record) error {
	b, err := f.importer.Batch(rec)
	for start := 0; err == nil && start < b.Rows; {
		if f.room <= 0 {
			if err := f.endShard(); err != nil {
				return err
			}
			if err := f.startShard(); err != nil {
				return err
			}
		}
		stop := start + b.Fit(start, f.room)
		if f.room -= b.Slice(start, stop).Size(); stop < b.Rows {
			f.room = 0
		}
		err, start = f.writer.Write(rec.NewSlice(int64(start), int64(stop))), stop
	}
	return err
}

// Close puts the shards in place.
func (f *Folder) Close() error {
	if err := f.endShard(); err != nil {
		return err
	}
	for _, name := range f.names {
		if err := os.Rename(filepath.Join(f.draft, name), filepath.Join(f.path, name)); err != nil {
			return err
		}
	}
	f.made = false
	return os.WriteFile(filepath.Join(f.path, "_SUCCESS"), nil, 0o666)
}

// Discard removes whatever Close has not put in place.
func (f *Folder) Discard() {
	if f.sink != nil {
		f.sink.Close()
	}
	if f.draft != "" {
		_ = os.RemoveAll(f.draft)
	}
	if f.made {
		_ = os.Remove(f.path)
	}
}
