package service

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/wire"
)

// Call is one request being served. It implements engine.Input. One goroutine
// at a time may send, and one may receive.
type Call struct {
	service *Service
	ctx     context.Context
	cancel  context.CancelCauseFunc
	stream  grpc.ServerStream // nil in a unary call
	method  method
	op      string
	rights  *access.Rights
	began   time.Time
	// listing is set in ListFlights, whose plans may never be used, and so pin nothing.
	listing bool

	compressionName string
	compression     arrowipc.Compression
	schema          *arrowipc.Schema
	room            int64 // for the values of one message
	encoder         *arrowipc.Encoder

	firstMetadata []byte
	inbox         *inbox
	decoder       *arrowipc.Decoder
	inline        inlineInput
	lent          *wire.Data // behind the last batch
	// explicit is set if the input must end with the commit mark, and marked
	// while the last message was one.
	explicit, marked bool

	sending, receiving stopwatch
	sent, received     atomic.Int64

	holdsMemory       atomic.Bool
	messages, batches holding
	overdraft         *overdraft
	// queued is set while a message waits for memory, which is no fault of the client's.
	queued atomic.Bool
	// These release what the handler holds for its input.
	untilNext, untilEnd []func()
	// fromNode marks another node's call. That node has counted the client's, and the
	// memory for it; refusing or delaying this one too would only let nodes block each other.
	fromNode bool
}

func (s *Service) newCall(ctx context.Context, m method, stream grpc.ServerStream) *Call {
	c := &Call{service: s, method: m, stream: stream, began: time.Now()}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	if len(metadata.ValueFromIncomingContext(ctx, protocol.NodeHeader)) > 0 {
		rights, err := s.config.Access.Rights(ctx)
		c.fromNode = err == nil && s.config.Access.AllowNode(rights) == nil
	}
	if !c.fromNode && (m == doPut || m == doExchange) {
		c.messages.pool, c.batches.pool, c.overdraft = s.received, s.batches, newOverdraft(s.overdrawing)
	}
	return c
}

// Context is cancelled when the call ends.
func (c *Call) Context() context.Context { return c.ctx }

func (c *Call) stalled() time.Duration {
	if c.queued.Load() {
		return c.sending.elapsed()
	}
	return max(c.sending.elapsed(), c.receiving.elapsed())
}
