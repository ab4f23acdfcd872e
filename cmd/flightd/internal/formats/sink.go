package formats

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/flightd/flightd/internal/fault"
)

// WriteOptions adjust how a table is written.
type WriteOptions struct {
	Format Format // by default, what the file's name says
	// Formulas says what CSV and TSV do with text that a spreadsheet would
	// evaluate: "escape" it with an apostrophe, "keep" it, or else refuse it.
	Formulas string
	// Preview lets JSON Lines show, as strings, types that it cannot hold.
	Preview bool
	// WrapDevice, if set, filters what is written to a path that is no regular file, such as /dev/tty.
	WrapDevice func(io.Writer) io.Writer
}

// A Sink is a file being written. Unless it is a pipe or a device, nothing
// shows at its path until Commit.
type Sink struct {
	opts       WriteOptions
	path       string   // where file goes at Commit, if it is a temporary one
	file       *os.File // nil for standard output
	out        *bufio.Writer
	compressor io.WriteCloser
	spool      *os.File // an array that cannot be written in place
}

// Create starts writing path, or stdout if path is "-". The name's ending
// chooses the compression. The caller must call Close.
func Create(path string, stdout io.Writer, opts WriteOptions) (*Sink, error) {
	named, c := byName(path)
	if opts.Format == "" {
		opts.Format = named
	}
	if opts.Format == "" {
		return nil, fault.Invalid.Errorf("the name does not tell the format; end it with, or pass --format, one of %s", strings.Join(Names, ", "))
	}
	s := &Sink{opts: opts}
	w := stdout
	if path != "-" {
		if err := s.open(path); err != nil {
			s.Close()
			if pathErr, ok := errors.AsType[*os.PathError](err); ok {
				err = pathErr.Err
			}
			return nil, fmt.Errorf("cannot write: %w", err)
		}
		if w = s.file; s.path == "" && opts.WrapDevice != nil {
			w = opts.WrapDevice(w)
		}
	}
	switch c {
	case gzipped:
		s.compressor = gzip.NewWriter(w)
		w = s.compressor
	case zstandard:
		s.compressor, _ = zstd.NewWriter(w) // only options can fail
		w = s.compressor
	}
	s.out = bufio.NewWriterSize(w, 256<<10)
	return s, nil
}

func (s *Sink) open(path string) (err error) {
	old, statErr := os.Stat(path)
	if statErr == nil && !old.Mode().IsRegular() {
		s.file, err = os.OpenFile(path, os.O_WRONLY, 0)
		return err
	}
	if statErr == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	// Unlike os.CreateTemp, this leaves the permissions to the umask.
	name := filepath.Join(filepath.Dir(path), ".flightd-"+rand.Text())
	if s.file, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return err
	}
	if s.path = path; statErr == nil {
		return s.file.Chmod(old.Mode().Perm())
	}
	return nil
}

// Table starts writing a table, or refuses a schema that the format cannot hold.
func (s *Sink) Table(schema *arrow.Schema) (TableWriter, error) {
	switch format := s.opts.Format; format {
	case ArrowFile, ArrowStream:
		return writeArrow(s.out, schema, format == ArrowFile)
	case Parquet:
		return writeParquet(s.out, schema)
	case JSONLines:
		return writeJSONLines(s.out, schema, s.opts)
	case CSV, TSV:
		return writeDelimited(s.out, schema, format, s.opts)
	case Edges:
		return writeEdges(s.out, schema)
	}
	return nil, fault.Invalid.Errorf("%s holds an array, not a table; %s", s.opts.Format, useBinary)
}

// randomAccess returns a file whose content becomes the sink's.
func (s *Sink) randomAccess() (f *os.File, err error) {
	if s.path != "" && s.compressor == nil {
		return s.file, nil
	}
	s.spool, err = scratchFile()
	return s.spool, err
}

// Commit makes the file durable and puts it in place of any old one.
func (s *Sink) Commit() (err error) {
	if s.spool != nil {
		if _, err := io.Copy(s.out, s.spool); err != nil {
			return err
		}
	}
	if err = s.out.Flush(); err == nil && s.compressor != nil {
		err = s.compressor.Close()
	}
	if err != nil || s.path == "" {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	if err = os.Rename(s.file.Name(), s.path); err == nil {
		s.path = ""
	}
	return err
}

// Close discards whatever was not committed.
func (s *Sink) Close() {
	if s.spool != nil {
		_ = s.spool.Close()
	}
	if s.file != nil {
		_ = s.file.Close() // Commit has synced what matters
	}
	if s.path != "" {
		_ = os.Remove(s.file.Name())
	}
}
