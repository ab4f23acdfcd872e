package formats

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/flightd/flightd/internal/fault"
)

// A Source is a file or standard input, ready to be read once as a table or
// an array. Its errors do not repeat its name.
type Source struct {
	ctx    context.Context
	opts   ReadOptions
	path   string
	format Format // empty for text whose kind only its content can tell

	raw         io.Reader
	file        *os.File // raw, if that is a regular file
	compression compression
	stream      *bufio.Reader // the decompressed bytes
	progress    sync.Mutex    // row groups are read at once
	done, total int64
	closers     []func()

	writerSchema []byte // the IPC schema that an Arrow or Parquet file records, once Table has returned
}

var errEmpty = fault.Invalid.Errorf("the file is empty")

// Open opens path, or stdin if path is "-". Reading fails once ctx is done.
func Open(ctx context.Context, path string, stdin io.Reader, opts ReadOptions) (*Source, error) {
	s := &Source{ctx: ctx, opts: opts, path: path, raw: stdin, total: -1}
	if err := s.open(path); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Source) open(path string) error {
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, func() { _ = f.Close() })
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if s.raw = f; info.Mode().IsRegular() {
			s.file, s.total = f, info.Size()
		}
	}
	if s.file == nil {
		s.raw = s.interruptible(s.raw)
	}
	if err := s.start(); err != nil {
		return err
	}
	head, err := s.stream.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if len(head) == 0 {
		return errEmpty
	}
	s.format, err = identify(head, getInputFormat(path), &s.opts)
	return err
}

// interruptible lets cancellation end a read from a pipe whose writer is idle.
func (s *Source) interruptible(r io.Reader) io.Reader {
	pr, pw := io.Pipe()
	go func() {
		_, err := io.Copy(pw, r)
		pw.CloseWithError(err)
	}()
	stop := context.AfterFunc(s.ctx, func() { pw.CloseWithError(s.ctx.Err()) })
	s.closers = append(s.closers, func() { stop(); _ = pr.Close() })
	return pr
}

// bzip2Start matches the header of a stream, and that of its first block or its end.
var bzip2Start = regexp.MustCompile(`^BZh[1-9](1AY&SY|\x17rE8P)`)

// start begins a pass over raw.
func (s *Source) start() error {
	s.stream, s.compression = bufio.NewReaderSize(meter{s}, 256<<10), plain
	head, _ := s.stream.Peek(10) // a failure shows again at the next read
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		r, err := gzip.NewReader(s.stream)
		if err != nil {
			return fault.Invalid.Errorf("gzip: %w", err)
		}
		s.stream, s.compression = bufio.NewReaderSize(inflated{r}, 256<<10), gzipped
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) || bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18")): // pzstd starts with a skippable frame
		r, err := zstd.NewReader(s.stream, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		s.closers = append(s.closers, r.Close)
		s.stream, s.compression = bufio.NewReaderSize(inflated{r}, 256<<10), zstandard
	case bzip2Start.Match(head):
		s.stream, s.compression = bufio.NewReaderSize(inflated{bzip2.NewReader(s.stream)}, 256<<10), bzipped
	}
	return nil
}

// inflated keeps a cut-off archive from looking like the end of the data.
type inflated struct{ io.Reader }

func (r inflated) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fault.Invalid.Errorf("the compressed data is cut short")
	}
	return n, err
}

// meter reads raw bytes and reports progress.
type meter struct{ *Source }

func (m meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.raw.Read(p)
	m.advance(int64(n))
	return n, err
}

func (s *Source) advance(n int64) {
	s.progress.Lock()
	defer s.progress.Unlock()
	if s.done += n; s.opts.Progress != nil {
		s.opts.Progress(s.done, s.total)
	}
}

// spool replaces the unread source by a decompressed temporary file.
func (s *Source) spool() error {
	f, err := scratchFile()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = f.Close() })
	size, err := io.Copy(f, s.stream)
	s.raw, s.file, s.compression, s.done, s.total = f, f, plain, 0, size
	return err
}

// scratchFile returns a temporary file that vanishes when it is closed.
func scratchFile() (*os.File, error) {
	f, err := os.CreateTemp("", "flightd-*")
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary file (set TMPDIR): %w", err)
	}
	return f, os.Remove(f.Name())
}

// randomAccess returns the decompressed content. The caller reports progress.
func (s *Source) randomAccess() (*io.SectionReader, error) {
	if s.file == nil || s.compression != plain {
		if err := s.spool(); err != nil {
			return nil, err
		}
	}
	s.done = 0
	return io.NewSectionReader(s.file, 0, s.total), nil
}

// rewind starts another pass over text.
func (s *Source) rewind() (*text, error) {
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	return newText(s.stream), nil
}

var jsonStart = regexp.MustCompile("^(\\s*(```|//).*\n)*\\s*(\\[\\s*)?\\{\\s*[\"}]")

// Table starts reading a table. For text it first checks the whole file.
func (s *Source) Table() (TableReader, error) {
	switch s.format {
	case NPY:
		return nil, fault.Invalid.Errorf("a .npy file holds an array, not a table")
	case ArrowStream, ArrowFile, Parquet:
		r, err := s.readColumnar()
		if err != nil {
			return nil, err
		}
		if r, ok := r.(*arrowReader); ok {
			s.writerSchema = r.decoder.Schema().Framed()
		}
		return s.opts.addRangeIndex(r)
	case megatron:
		return s.readMegatron()
	}
	if s.file == nil {
		if err := s.spool(); err != nil {
			return nil, err
		}
	}
	t, err := s.rewind()
	if err != nil {
		return nil, err
	}
	if err := t.more(); err != nil {
		return nil, err
	}
	s.done, s.total = 0, 2*s.total
	if s.format == JSONLines || s.format == "" && jsonStart.MatchString(t.rest) {
		return s.readJSON()
	}
	if s.opts.Skip == nil && matrixStart.MatchString(t.rest) {
		return s.readMatrix(t)
	}
	return s.readDelimited(t)
}

func (s *Source) readColumnar() (TableReader, error) {
	switch s.format {
	case ArrowStream:
		return readArrowStream(s.stream)
	case ArrowFile:
		return s.readArrowFile()
	}
	return s.readParquet()
}

// Close releases the file and any temporary copy of it.
func (s *Source) Close() {
	for _, closer := range s.closers {
		closer()
	}
	s.closers = nil
}
