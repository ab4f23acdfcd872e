package service

import (
	"errors"
	"io"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/work"
)

// FirstMetadata returns the app metadata that came with the descriptor.
func (c *Call) FirstMetadata() []byte { return c.firstMetadata }

// Recv implements engine.Input.
func (c *Call) Recv() (*arrowipc.Batch, error) {
	for {
		if batch, err := c.decodeNext(); err != nil || batch != nil && batch.Rows > 0 {
			return batch, err
		}
	}
}

// InputSchema implements engine.Input.
func (c *Call) InputSchema() (*arrowipc.Schema, error) {
	for c.decoder.Schema() == nil {
		if _, err := c.decodeNext(); errors.Is(err, io.EOF) {
			return nil, fault.Invalid.Errorf("%s: the input ended before its schema", c.op)
		} else if err != nil {
			return nil, err
		}
	}
	return c.decoder.Schema(), nil
}

// Recycle implements engine.Input.
func (c *Call) Recycle() {
	_, free := c.Detach()
	free()
}

// Detach implements engine.Input.
func (c *Call) Detach() (memory []byte, free func()) {
	data := c.lent
	if c.lent = nil; data == nil {
		return nil, func() {}
	}
	return data.Bytes(), data.Free
}

// decodeNext takes one message, which need not hold a batch.
func (c *Call) decodeNext() (*arrowipc.Batch, error) {
	c.releaseBatch()
	data, err := c.inbox.next()
	if errors.Is(err, io.EOF) && c.explicit && !c.marked {
		return nil, fault.Invalid.Errorf("the stream ended without the app metadata %[1]q, so nothing was committed. "+
			"A write that is explicit or replaces data needs it as its last message: in pyarrow, writer.write_metadata(b%[1]q)", protocol.CommitMark)
	}
	if err != nil {
		return nil, err
	}
	c.untilNext = append(c.untilNext, data.release)
	c.marked = string(data.Metadata) == protocol.CommitMark
	if len(data.Header) == 0 && len(data.Bytes()) == 0 && c.decoder.Schema() != nil && isInlineMessage(data.Metadata) {
		return c.decodeInline(data.Metadata)
	}
	if len(data.Header) == 0 {
		if body := data.Bytes(); len(body) > 0 {
			return nil, fault.Invalid.Errorf("a message has a body of %d bytes and no IPC header", len(body))
		}
		return nil, nil
	}
	if c.method == doExchange {
		work.ExpectRequests()
	} else {
		work.Yield()
	}
	c.received.Add(int64(len(data.Bytes())))
	batch, err := c.decoder.Decode(data.Header, data.Bytes())
	if batch != nil {
		c.lent = data.Data
	}
	if err == nil {
		err = c.admitDecoded(batch)
	}
	return batch, fault.Invalid.Wrap(err)
}

// admitDecoded reserves memory for a decoded message, which is a dictionary or a schema if batch is nil.
func (c *Call) admitDecoded(batch *arrowipc.Batch) error {
	switch {
	case c.batches.pool == nil:
	case batch == nil:
		return c.admitDictionaries()
	case c.method == doExchange && batch.Schema.HasDictionaries():
		return c.admitBatch(batch.PlainSize(), 0)
	}
	return nil
}

// RequireCommitMark makes the end of the input an error unless the commit mark precedes it.
func (c *Call) RequireCommitMark() { c.explicit = true }

// upload applies the commit option of a DoPut to its input. One that replaces data is always
// explicit, because pyarrow ends a stream cleanly even when the program that feeds it fails.
func (c *Call) upload(w protocol.Write, replacesData bool) error {
	switch w.Commit {
	case protocol.CommitStage:
	case "":
		c.explicit = replacesData
	case protocol.CommitExplicit:
		c.explicit = true
	default:
		return fault.Invalid.Errorf("commit is %.64q, and must be %q or %q", w.Commit, protocol.CommitExplicit, protocol.CommitStage)
	}
	return nil
}
