package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/util"
	"golang.org/x/sync/semaphore"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
)

// aheadBytes is how much all parts together may decode before it is wanted.
const aheadBytes = 128 << 20

// A part is a shard, or a row group of one. Parts are decoded at once, and their
// records are yielded in order.
type part struct {
	shard   *shard
	records chan decoded
	room    *semaphore.Weighted // in bytes
	err     error               // set before records is closed
	release func()              // of the shard, in its last part
}

type decoded struct {
	arrow.Record
	room int64
}

func (in *Input) records(yield func(arrow.Record, error) bool) {
	// One part is being yielded, and one waits to be queued.
	parts := make(chan *part, max(0, runtime.GOMAXPROCS(0)-2))
	in.decoders.Go(func() { in.dispatch(parts) })
	var rows int64
	finish := func(p *part) {
		for range p.records { //nolint:revive // its decoder must end before its file is closed
		}
		if p.release != nil {
			p.release()
		}
	}
	var p *part
	defer func() {
		in.cancel()
		if p != nil {
			finish(p)
		}
		for left := range parts {
			finish(left)
		}
	}()
	for p = range parts {
		if in.current != p.shard {
			in.current, in.before = p.shard, rows
		}
		for rec := range p.records {
			if !yield(rec.Record, nil) {
				return
			}
			rows += rec.NumRows()
			p.room.Release(rec.room)
		}
		if p.err != nil {
			yield(nil, blame(p.shard.path, p.err))
			return
		}
		finish(p)
	}
	p = nil
}

// dispatch opens the shards in turn, and starts a decoder for each part. The
// last part that it sends has an error, unless all shards were sent.
func (in *Input) dispatch(parts chan<- *part) {
	defer close(parts)
	budget := int64(max(2*batchBytes, aheadBytes/(cap(parts)+2)))
	for _, s := range in.shards {
		readers, release, err := in.start(s)
		for i := range max(1, len(readers)) {
			p := &part{shard: s, records: make(chan decoded, 1024), room: semaphore.NewWeighted(budget), err: cmp.Or(err, in.ctx.Err())}
			failed := p.err != nil
			if failed || i+1 >= len(readers) {
				p.release = release
			}
			in.decoders.Go(func() {
				if !failed && len(readers) > 0 {
					p.err, readers[i] = in.decode(p, readers[i], budget), nil
				}
				close(p.records)
			})
			if parts <- p; failed {
				return
			}
		}
	}
}

// start returns a reader for each part of a shard.
func (in *Input) start(s *shard) (readers []TableReader, release func(), err error) {
	opts := in.optionsFor(s)
	opts.Note, opts.unified = nil, in.schema
	source, release, err := in.open(s, opts)
	if err != nil {
		return nil, nil, err
	}
	if s.syntax != typed {
		source.done, source.total = source.total, 2*source.total
	}
	r, err := s.read(source)
	if s.read = nil; err != nil {
		return nil, release, err
	}
	if s.syntax == typed && !r.Schema().Equal(s.schema) {
		return nil, release, errors.New("the file was replaced while the shards were being read")
	}
	return splitReader(r), release, nil
}

func (in *Input) decode(p *part, r TableReader, budget int64) error {
	filler := make([]arrow.Array, in.schema.NumFields())
	var converter *shardConverter
	if needsConversion(r.Schema(), in.schema) {
		target, err := arrowipc.NewSchema(in.schema)
		if err == nil {
			converter, err = newShardConverter(r.Schema(), contract.New(target), contract.Options{})
		}
		if err != nil {
			return err
		}
	}
	for in.ctx.Err() == nil {
		rec, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			rec, err = in.complete(rec, p.shard, converter, filler)
		}
		if err != nil {
			return err
		}
		room := min(budget, util.TotalRecordSize(rec))
		if err := p.room.Acquire(in.ctx, room); err != nil {
			return err
		}
		p.records <- decoded{rec, room}
	}
	return in.ctx.Err()
}

// complete gives a shard's record the table's schema, through converter unless that is
// nil. The columns missing from the shard are cut from filler, which it lengthens as needed.
func (in *Input) complete(rec arrow.Record, s *shard, converter *shardConverter, filler []arrow.Array) (_ arrow.Record, err error) {
	defer func() {
		if p := recover(); p != nil { // how Arrow Go says that it cannot build a type
			err = fmt.Errorf("cannot give it the schema of the other shards: %v", p)
		}
	}()
	own, rows := rec.Schema().Fields(), int(rec.NumRows())
	converted := rec.Columns()
	if converter != nil {
		if converted, err = converter.convert(rec, in.schema); err != nil {
			return nil, err
		}
	}
	columns := make([]arrow.Array, len(filler))
	for i, f := range in.schema.Fields() {
		if source := findField(own, i, f.Name); source >= 0 {
			columns[i] = converted[source]
			continue
		}
		if filler[i] == nil || filler[i].Len() < rows {
			if filler[i], err = constant(f, in.getPartitionValue(s, f.Name), rows); err != nil {
				return nil, err
			}
		}
		columns[i] = array.NewSlice(filler[i], 0, int64(rows))
	}
	return array.NewRecord(in.schema, columns, int64(rows)), nil
}
