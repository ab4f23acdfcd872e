package client

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
)

// maxLookup is the most rows or keys in one message.
const maxLookup = uploadBatch / 8

// Lookup is an open stream that answers row numbers or keys, which saves
// starting a call for each batch of them. It is for one goroutine, and must be
// closed.
type Lookup struct {
	stream *stream
	sender recordSender
	input  *arrowipc.Schema
	schema *arrow.Schema
	err    error
}

func (c *Client) newLookup(ctx context.Context, column, op string, request any) (*Lookup, error) {
	s, err := c.begin(ctx, "DoExchange", true, op, request, c.compressed())
	if err != nil {
		return nil, err
	}
	l := &Lookup{stream: s, sender: recordSender{stream: s}, input: arrowipc.SchemaOf(nil, arrowipc.NumberField[int64](column))}
	if l.schema, err = s.decoder.Schema().Arrow(); err != nil {
		s.close()
		return nil, classify(err)
	}
	return l, nil
}

// lookUp makes one Get, on another stream if the first breaks.
func lookUp(open func() (*Lookup, error), keys []int64) ([]arrow.Record, error) {
	return askOnce(open, func(l *Lookup) ([]arrow.Record, error) { return l.Get(keys) })
}

func askOnce(open func() (*Lookup, error), ask func(*Lookup) ([]arrow.Record, error)) ([]arrow.Record, error) {
	for tries := 1; ; tries++ {
		l, err := open()
		if err != nil {
			return nil, err
		}
		records, err := ask(l)
		l.Close()
		if !errors.Is(err, ErrUnavailable) || tries == maxBreaks {
			return records, err
		}
	}
}

// Schema returns the schema of the answers.
func (l *Lookup) Schema() *arrow.Schema { return l.schema }

// Get returns a row for each row number or key, in order, in one record unless
// they are large. An error ends the Lookup.
func (l *Lookup) Get(keys []int64) (records []arrow.Record, err error) {
	for part := range slices.Chunk(keys, maxLookup) {
		if l.err == nil {
			records, l.err = l.ask(arrowipc.NewBatch(l.input, arrowipc.Numbers(part)), records)
		}
	}
	if l.err != nil {
		return nil, l.err
	}
	return records, nil
}

// GetRecord is Get for keys that are not int64: it takes a record with the key's
// columns. All the records of a Lookup must have one schema.
func (l *Lookup) GetRecord(keys arrow.Record) ([]arrow.Record, error) {
	var b *arrowipc.Batch
	if l.err == nil {
		b, l.err = l.sender.batch(keys)
	}
	return l.askInParts(b)
}

// askInParts has each message answered before the next is sent.
func (l *Lookup) askInParts(b *arrowipc.Batch) (records []arrow.Record, err error) {
	for start := 0; l.err == nil && start < b.Rows; {
		stop := start + b.Fit(start, uploadBatch)
		records, l.err = l.ask(b.Slice(start, stop), records)
		start = stop
	}
	if l.err != nil {
		return nil, l.err
	}
	return records, nil
}

// ask appends the answer to a batch.
func (l *Lookup) ask(b *arrowipc.Batch, records []arrow.Record) ([]arrow.Record, error) {
	if err := l.stream.send(b); failed(err) {
		return nil, err
	}
	for rows := 0; rows < b.Rows; {
		answer, _, err := l.stream.next() // the collector frees it
		if errors.Is(err, io.EOF) {
			return nil, badReply("it has fewer rows than were asked for")
		} else if err != nil {
			return nil, err
		}
		rows += answer.Rows
		records = append(records, answer.Record(l.schema))
	}
	return records, nil
}

// Close ends the stream. It may be called again.
func (l *Lookup) Close() {
	if l.err == nil {
		// A clean end, so that the server does not count a cancelled call.
		l.stream.closeSend()
		go func() {
			defer l.stream.close()
			_ = l.stream.each(func(*arrowipc.Batch) error { return nil }) // nothing is owed
		}()
	} else if !errors.Is(l.err, errClosed) {
		l.stream.close()
	}
	l.err = errClosed
}
