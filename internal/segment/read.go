package segment

import (
	"bytes"
	"cmp"
	"fmt"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/fault"
)

// Batch returns some distinct columns of batch i; nil means all. The result
// views the mapping, has been verified, and is valid while s is retained.
// Callers share it, so it must not be modified. Batches that share a dictionary
// in the file have the same array for it.
func (s *Segment) Batch(i int, columns []int) (*arrowipc.Batch, error) {
	return s.batch(i, columns, false)
}

// Verbatim is Batch for all columns of a schema without dictionaries, left encoded. That
// costs far less for each column than viewing it and encoding it again.
func (s *Segment) Verbatim(i int) (b *arrowipc.Batch, err error) {
	err = s.guard(func() error {
		e := s.index.batch(i)
		header, body, err := s.index.message(e)
		if err == nil && !s.verifiedWhole[i].Load() {
			var rows int
			if rows, err = arrowipc.EachBuffer(header, body, s.verifier(e)); err == nil {
				err = s.checkRows(i, rows)
			}
			s.verifiedWhole[i].Store(err == nil)
		}
		if err == nil {
			message := &arrowipc.Message{Kind: arrowipc.BatchMessage, Header: header, Body: [][]byte{body}}
			b = &arrowipc.Batch{Schema: s.schema, Rows: int(s.Index[i+1] - s.Index[i]), Encoded: message}
		}
		return err
	})
	return b, err
}

// Lengths is rows [start, stop) of Batch, with each list's length in place of
// its values, which are not read.
func (s *Segment) Lengths(i int, columns []int, start, stop int) (*arrowipc.Batch, error) {
	b, err := s.batch(i, columns, true)
	if err != nil {
		return nil, err
	}
	return b.Slice(start, stop).Lengths(), nil
}

// Pick finds rows in bulk. For each i in places, it takes rows[i] of the segment
// and sets batches[i] to the Batch that holds it, and rows[i] to its place there.
// With outline, list columns come without their values, which are not read.
func (s *Segment) Pick(batches []*arrowipc.Batch, rows []int64, places []int32, columns []int, outline bool) error {
	p := s.project(columns, outline)
	return s.guard(func() (err error) {
		for _, i := range places {
			if rows[i] < 0 || rows[i] >= s.Rows() {
				return fmt.Errorf("it has %d rows, and row %d was expected", s.Rows(), rows[i])
			}
			number, first := s.Locate(rows[i])
			if batches[i], err = s.recall(number, p); err != nil {
				return err
			}
			rows[i] -= first
		}
		return nil
	})
}

// BatchSize returns the bytes of batch i in the file.
func (s *Segment) BatchSize(i int) (bytes int64, err error) {
	err = s.guard(func() error {
		bytes = s.index.batch(i).span().Size
		return nil
	})
	return bytes, err
}

func (s *Segment) batch(i int, columns []int, outline bool) (b *arrowipc.Batch, err error) {
	if i < 0 || i >= s.index.batches {
		return nil, fault.Corrupt.Errorf("segment %s has %d batches, and batch %d was expected", s.path, s.index.batches, i)
	}
	p := s.project(columns, outline)
	err = s.guard(func() (err error) {
		b, err = s.recall(i, p)
		return err
	})
	return b, err
}

// recall returns batch i as p remembers it, and reads it if p does not.
func (s *Segment) recall(i int, p *projection) (b *arrowipc.Batch, err error) {
	if b = p.batches[i].Load(); b == nil {
		if b, err = s.readBatch(i, p); err == nil {
			p.remember(i, b)
		}
	}
	return b, err
}

func (s *Segment) readBatch(i int, p *projection) (*arrowipc.Batch, error) {
	rows, arrays, err := s.view(s.index.batch(i), p.schema.Fields, p.columns, p.outline)
	if err == nil {
		err = s.checkRows(i, rows)
	}
	if err != nil {
		return nil, err
	}
	return &arrowipc.Batch{Schema: p.schema, Rows: rows, Columns: arrays}, nil
}

func (s *Segment) checkRows(batch, rows int) error {
	if want := s.Index[batch+1] - s.Index[batch]; int64(rows) != want {
		return fmt.Errorf("batch %d has %d rows, and its index says %d", batch, rows, want)
	}
	return nil
}

// view returns the verified arrays of a message. fields are those of the result.
func (s *Segment) view(e entry, fields []*arrowipc.Field, columns []int, outline bool) (int, []*arrowipc.Array, error) {
	header, body, err := s.index.message(e)
	if err != nil {
		return 0, nil, err
	}
	var dictionaries arrowipc.Dictionaries
	if s.schema.HasDictionaries() {
		dictionaries = arrowipc.Dictionaries{}
		err := s.eachDictionary(fields, e.offset, func(f *arrowipc.Field, n int) (err error) {
			dictionaries[f.DictionaryID], err = s.dictionary(f, n)
			return err
		})
		if err != nil {
			return 0, nil, err
		}
	}
	return s.schema.View(header, body, dictionaries, columns, outline, s.verifier(e))
}

// verifier checks each buffer of a message the first time that it is read.
func (s *Segment) verifier(e entry) func(buffer int, data []byte) error {
	return func(buffer int, data []byte) error {
		n := e.firstSum + int64(buffer)
		if n/64 < int64(len(s.verified)) && s.verified[n/64].Load()&(1<<(n%64)) != 0 {
			return nil
		}
		return s.verifyBuffer(e, buffer, data)
	}
}

func (s *Segment) verifyBuffer(e entry, buffer int, data []byte) error {
	n := e.firstSum + int64(buffer)
	if n >= int64(len(s.index.sums)/sumSize) || crc.Of(data) != le.Uint32(s.index.sums[n*sumSize:]) {
		return fmt.Errorf("buffer %d of the message at byte %d fails its checksum", buffer, e.offset)
	}
	s.verified[n/64].Or(1 << (n % 64))
	return nil
}

// eachDictionary visits the fields and children that have a dictionary, each
// with the number of the one that is in force at an offset of the stream.
func (s *Segment) eachDictionary(fields []*arrowipc.Field, before int64, visit func(*arrowipc.Field, int) error) error {
	for _, f := range fields {
		if err := s.eachDictionary(f.Children, before, visit); err != nil {
			return err
		}
		if f.Dictionary == nil {
			continue
		}
		n := sort.Search(s.index.dictionaries, func(n int) bool {
			e := s.index.dictionary(n)
			return cmp.Or(cmp.Compare(e.key, f.DictionaryID), cmp.Compare(e.offset, before)) >= 0
		}) - 1
		if n < 0 || s.index.dictionary(n).key != f.DictionaryID {
			return fmt.Errorf("the message at byte %d has no dictionary for field %.64q", before, f.Name)
		}
		if err := visit(f, n); err != nil {
			return err
		}
	}
	return nil
}

// dictionary returns the values of dictionary n, which belongs to f. It is
// always the same array, so that an encoder sends it once.
func (s *Segment) dictionary(f *arrowipc.Field, n int) (*arrowipc.Array, error) {
	slot := &s.dictionaries[n]
	if slot.Load() == nil {
		_, arrays, err := s.view(s.index.dictionary(n), f.Dictionary.Children, nil, false)
		if err != nil {
			return nil, err
		}
		if len(arrays) != 1 || arrays[0].Field != f.Dictionary {
			return nil, fmt.Errorf("its index gives field %.64q a message that is not its dictionary", f.Name)
		}
		slot.CompareAndSwap(nil, arrays[0])
	}
	return slot.Load(), nil
}

// Verify checks every byte of the file anew, padding included.
func (s *Segment) Verify() error {
	return s.guard(func() error {
		if _, err := readIndex(s.mapping.Bytes()); err != nil {
			return err
		}
		if _, _, err := s.index.message(s.index.entry(0)); err != nil {
			return err
		}
		for i := range s.index.batches + s.index.dictionaries {
			if err := s.verifyMessage(s.index.entry(1 + i)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Segment) verifyMessage(e entry) error {
	header, body, err := s.index.message(e)
	if err != nil {
		return err
	}
	var zeros [arrowipc.Alignment]byte
	rest := body
	_, _, err = s.schema.View(header, body, nil, nil, false, func(buffer int, data []byte) error {
		padding := zeros[:-len(data)&(arrowipc.Alignment-1)]
		if len(data) > len(rest) || !bytes.HasPrefix(rest[len(data):], padding) {
			return fmt.Errorf("the padding after buffer %d of the message at byte %d is not zero", buffer, e.offset)
		}
		rest = rest[len(data)+len(padding):]
		return s.verifyBuffer(e, buffer, data)
	})
	return err
}
