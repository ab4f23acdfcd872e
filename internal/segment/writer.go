package segment

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/pmem"
)

// Writer writes a segment. It is not safe for concurrent use.
type Writer struct {
	dir     *pmem.Dir
	name    string
	file    *pmem.Appender // nil once closed
	encoder *arrowipc.Encoder
	// err is final: part of a message may have been written.
	err error

	rows, size   int64
	index        index
	dictionaries []entry
	parts        [][]byte
}

var errFinished = errors.New("the segment is no longer being written")

// Create starts a segment, which the caller must finish or abort.
func Create(d *pmem.Dir, name string, s *arrowipc.Schema) (*Writer, error) {
	if s.HasDictionaries() {
		// Parsing numbers the dictionaries anew, so write the numbers that Open will give.
		var err error
		if s, err = arrowipc.ParseSchema(s.Header(), noLimits); err != nil {
			return nil, err
		}
	}
	file, err := d.CreateAppender(name)
	if err != nil {
		return nil, err
	}
	w := &Writer{dir: d, name: name, file: file, encoder: arrowipc.NewEncoder(s, arrowipc.Uncompressed)}
	if err := w.write(arrowipc.Message{Kind: arrowipc.SchemaMessage, Header: s.Header()}); err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

// Append writes b as one batch, after those of its dictionaries that are not the
// very arrays written last. The values are not used after it returns.
func (w *Writer) Append(b *arrowipc.Batch) error {
	if w.err == nil {
		w.rows += int64(b.Rows)
		w.err = w.encoder.Encode(b, w.write)
	}
	return w.err
}

// Appender returns the file while it is being written, so that memory can be lent to it.
func (w *Writer) Appender() *pmem.Appender { return w.file }

func (w *Writer) write(m arrowipc.Message) error {
	frame := arrowipc.Frame(m.Header)
	e := entry{offset: w.size, firstSum: int64(len(w.index.sums) / sumSize), frameSize: uint32(len(frame)), frameSum: crc.Of(frame)}
	w.parts = append(append(w.parts[:0], frame), m.Body...)
	err := w.file.Append(w.parts)
	clear(w.parts)
	// The write has brought the buffers into the cache faster than summing would.
	for _, buffer := range m.Buffers {
		w.index.sums = le.AppendUint32(w.index.sums, crc.Of(buffer))
	}
	w.size = w.file.Size()
	e.bodySize = w.size - e.offset - int64(len(frame))
	switch m.Kind {
	case arrowipc.DictionaryMessage:
		e.key = m.DictionaryID
		w.dictionaries = append(w.dictionaries, e)
		return err
	case arrowipc.BatchMessage:
		e.key = w.rows
		w.index.batches++
	}
	w.index.entries = e.append(w.index.entries)
	return err
}

// Rows returns the rows appended so far.
func (w *Writer) Rows() int64 { return w.rows }

// Size returns the bytes written so far, and after Finish the size of the file.
func (w *Writer) Size() int64 { return w.size }

// Finish writes the index and syncs the file, but not the directory. If it
// fails, the caller aborts.
func (w *Writer) Finish() error {
	if w.err != nil {
		return w.err
	}
	slices.SortStableFunc(w.dictionaries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	for _, e := range w.dictionaries {
		w.index.entries = e.append(w.index.entries)
	}
	w.index.dictionaries = len(w.dictionaries)
	_, _ = rand.Read(w.index.id[:]) // never fails
	err := w.file.Append(w.index.encode(w.size))
	if err == nil {
		err = w.file.Sync()
	}
	w.size = w.file.Size()
	err = cmp.Or(err, w.close())
	w.err = cmp.Or(err, errFinished)
	return err
}

// Abort removes the file, finished or not. If it cannot, the file is one that
// nothing refers to, as after a crash.
func (w *Writer) Abort() {
	_, _ = w.close(), w.dir.Remove(w.name)
	w.err = errFinished
}

func (w *Writer) close() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file, w.encoder, w.index, w.dictionaries = nil, nil, index{}, nil
	return file.Close()
}
