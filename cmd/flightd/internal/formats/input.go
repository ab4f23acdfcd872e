package formats

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"
)

// An Input is one file, or the shards of one table. Its errors and notes name
// the file that they are about.
type Input struct {
	ctx    context.Context
	cancel context.CancelFunc
	opts   ReadOptions
	shards []*shard
	keys   []string // of the partition folders
	only   *Source  // if there is one shard, which may be a pipe
	schema *arrow.Schema

	decoders sync.WaitGroup
	current  *shard // whose rows were yielded last
	before   int64  // the rows of the shards before it

	progress    sync.Mutex
	done, total int64
}

type shard struct {
	found
	partition []string // by key
	done      int64    // of size

	// What the survey found.
	schema *arrow.Schema
	syntax syntax
	notes  []string
	read   func(*Source) (TableReader, error) // starts the pass that yields rows

	writerSchema []byte // only of the first shard
	directFormat Format // getDirectFormat's result, for a regular file that is not compressed
}

// OpenInput finds the files that paths, folders and globs stand for; "-" is
// stdin. Reading fails once ctx is done. The caller must call Close.
func OpenInput(ctx context.Context, paths []string, stdin io.Reader, opts ReadOptions) (*Input, error) {
	files, base, err := findShards(paths, &opts)
	if err != nil {
		return nil, err
	}
	in := &Input{opts: opts}
	for _, f := range files {
		in.shards, in.total = append(in.shards, &shard{found: f}), in.total+f.size
	}
	if in.keys, err = findPartitions(base, in.shards); err != nil {
		return nil, err
	}
	in.addSplitKey(base)
	if in.ctx, in.cancel = context.WithCancel(ctx); len(files) == 1 {
		if in.only, err = Open(in.ctx, files[0].path, stdin, in.optionsFor(in.shards[0])); err != nil {
			in.Close()
			return nil, blame(files[0].path, err)
		}
	}
	return in, nil
}

// optionsFor returns the options with which to open a shard.
func (in *Input) optionsFor(s *shard) ReadOptions {
	opts := in.opts
	opts.partial = len(in.shards) > 1 || len(in.keys) > 0
	opts.Note = func(text string) { s.notes = append(s.notes, text) }
	opts.partitionKeys = in.keys
	if opts.Progress != nil && len(in.shards) > 1 {
		opts.Progress = func(done, total int64) {
			in.progress.Lock()
			defer in.progress.Unlock()
			now := int64(float64(s.size) * min(1, float64(done)/float64(max(1, total))))
			in.done, s.done = in.done+now-s.done, now
			in.opts.Progress(in.done, in.total)
		}
	}
	return opts
}

// open opens a shard. The caller must call release.
func (in *Input) open(s *shard, opts ReadOptions) (source *Source, release func(), err error) {
	if in.only != nil {
		return in.only, func() {}, nil
	}
	if source, err = Open(in.ctx, s.path, nil, opts); err != nil {
		return nil, nil, err
	}
	return source, source.Close, nil
}

// String names the input in a message.
func (in *Input) String() string {
	if n := len(in.shards); n > 1 {
		return fmt.Sprintf("%s and %d more", in.shards[0].path, n-1)
	}
	return label(in.shards[0].path)
}

// Files returns the number of files.
func (in *Input) Files() int { return len(in.shards) }

// GetWriterSchema returns the IPC schema that the first file records, or nil. It
// has the types that Table replaces, such as decimal32. Call Table first.
func (in *Input) GetWriterSchema() []byte { return in.shards[0].writerSchema }

// Locate names a row of the latest record, given its number in the table.
func (in *Input) Locate(row int64) string {
	return fmt.Sprintf("%s: data row %d", label(in.current.path), row-in.before+1)
}

// GetFileType returns the type that a column has in the latest record's file alone, or nil.
func (in *Input) GetFileType(column string) arrow.DataType { return typeIn(in.current.schema, column) }

// IsArray reports whether to call Array and not Table.
func (in *Input) IsArray() bool { return in.only != nil && in.only.format == NPY }

// Array starts reading a .npy file.
func (in *Input) Array() (*ArrayReader, error) {
	r, err := in.only.Array()
	return r, blame(in.shards[0].path, err)
}

// Close ends all reading, and releases the files.
func (in *Input) Close() {
	in.cancel()
	in.decoders.Wait()
	if in.only != nil {
		in.only.Close()
	}
}
