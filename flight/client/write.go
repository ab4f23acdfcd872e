package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/wire"
)

// Stage identifies a write that is durable but not visible. Any client can
// commit it together with others, or abort it; otherwise it expires.
type Stage string

// Abort discards staged writes.
func (c *Client) Abort(ctx context.Context, stages ...Stage) error {
	return c.act(ctx, true, "abort", protocol.Abort{Stages: stageIDs(stages)}, nil)
}

func stageIDs(stages []Stage) []string {
	ids := make([]string, len(stages))
	for i, stage := range stages {
		ids[i] = string(stage)
	}
	return ids
}

// Seq turns records or blocks into the input of a write.
func Seq[T any](items ...T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// put runs a DoPut. Only if feed succeeds does the stream end cleanly, with the
// commit mark: otherwise it is cancelled.
func (c *Client) put(ctx context.Context, op string, request any, feed func(*stream) error) (result protocol.PutResult, err error) {
	s, err := c.begin(ctx, "DoPut", false, op, request)
	if err != nil {
		return result, err
	}
	defer s.close()
	if err = s.sendInput(feed); failed(err) {
		return result, err
	}
	marked := err == nil
	s.closeSend()
	var reply flight.PutResult
	if err := s.grpc.RecvMsg(&reply); errors.Is(err, io.EOF) {
		return result, badReply("it has no result")
	} else if err != nil && marked {
		return result, markLostReply(classify(err))
	} else if err != nil {
		return result, classify(err)
	}
	if err := json.Unmarshal(reply.AppMetadata, &result); err != nil {
		return result, badReply(err)
	}
	_ = s.grpc.RecvMsg(&reply) // lets the call finish; the result stands whatever follows
	return result, nil
}

// sendInput runs feed, and sends the commit mark if that succeeds.
func (s *stream) sendInput(feed func(*stream) error) error {
	if err := feed(s); err != nil {
		return err
	}
	return s.sendData(&wire.Data{Metadata: []byte(protocol.CommitMark)})
}

// recordSender sends records of one schema.
type recordSender struct {
	stream   *stream
	importer *arrowipc.Importer
}

func (r *recordSender) start(schema *arrow.Schema) error {
	importer, err := arrowipc.NewImporter(schema)
	if err != nil {
		return classify(err)
	}
	r.importer = importer
	return r.stream.sendSchema(importer.Schema())
}

func (r *recordSender) batch(record arrow.Record) (*arrowipc.Batch, error) {
	if r.importer == nil {
		if err := r.start(record.Schema()); err != nil {
			return nil, err
		}
	}
	b, err := r.importer.Batch(record)
	return b, classify(err)
}

// feedRecords sends records. A nil schema means that of the first.
func feedRecords(schema *arrow.Schema, records iter.Seq2[arrow.Record, error]) func(*stream) error {
	return func(s *stream) error {
		sender := recordSender{stream: s}
		if schema != nil {
			if err := sender.start(schema); err != nil {
				return err
			}
		}
		for record, err := range records {
			if err != nil {
				return err
			}
			b, err := sender.batch(record)
			if err == nil {
				err = s.send(b)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}
