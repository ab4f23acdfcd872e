package service

import (
	"bytes"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/work"
)

// A Flight stream has one schema. A client whose batches have others sends IPC streams
// inline, one framed message in each app metadata, and the server converts their batches.
type inlineInput struct {
	decoder *arrowipc.Decoder
	// converter gives batches the stream's schema. It is not used if convertedByEngine is set.
	converter         *contract.Converter
	convertedByEngine bool
}

// isInlineMessage reports whether metadata starts with the IPC continuation marker.
func isInlineMessage(metadata []byte) bool {
	return bytes.HasPrefix(metadata, []byte(arrowipc.EndOfStream[:4]))
}

// getDictionaryBytes returns the size of the dictionaries of the current inline stream.
func (e *inlineInput) getDictionaryBytes() int64 {
	if e.decoder == nil {
		return 0
	}
	return e.decoder.Held()
}

// decodeInline decodes one message. A schema starts a new inline stream.
func (c *Call) decodeInline(message []byte) (*arrowipc.Batch, error) {
	work.Yield()
	c.received.Add(int64(len(message)))
	header, body, rest, err := arrowipc.Unframe(message)
	if err != nil {
		return nil, err
	}
	if header == nil || len(rest) > 0 {
		return nil, fault.Invalid.Errorf("app metadata that starts with the IPC continuation marker must be exactly one IPC message")
	}
	e := &c.inline
	if kind, _, _ := arrowipc.Inspect(header); kind == arrowipc.SchemaMessage || e.decoder == nil {
		e.decoder = arrowipc.NewDecoder(c.service.config.IPC)
		e.decoder.Admit = c.decoder.Admit
	}
	batch, err := e.decoder.Decode(header, body)
	if err == nil {
		err = c.admitDecoded(batch)
	}
	if err != nil || batch == nil || e.convertedByEngine {
		return batch, fault.Invalid.Wrap(err)
	}
	if e.converter == nil {
		e.converter = contract.NewConverter(contract.New(c.decoder.Schema()), contract.Options{})
	}
	plan, err := e.converter.GetPlan(batch.Schema)
	if err == nil && plan.Rewrites {
		err = c.admitBatch(plan.EstimateSize(batch), 0)
	}
	if err != nil {
		return nil, err
	}
	return plan.Convert(batch)
}
