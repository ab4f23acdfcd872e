package service

import (
	"context"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/fault"
)

const (
	// readAhead is enough input to keep the socket busy while the handler works.
	readAhead = 4 << 20
	// A reply that waits for blockedAfter suggests a client that sends all its
	// input before it reads. After deafAfter, that is taken as certain.
	blockedAfter = 5 * time.Millisecond
	deafAfter    = 2 * time.Second
	// messageOverhead makes empty messages count towards the bounds.
	messageOverhead = 256
)

// inbox reads a call's input on a goroutine of its own.
//
// Normally it stays a little ahead of the handler, and flow control holds the
// client back. But a client that does not read blocks the handler's reply, and
// holding it back too would deadlock, so then the inbox buffers up to a bound.
// Past the bound it discards the input rather than end the call: the error is
// queued behind the replies, which the client reads only once it has sent all.
type inbox struct {
	call     *Call
	arrivals chan struct{}
	takings  chan struct{}

	mu    sync.Mutex
	queue []message
	bytes int64
	err   error // follows the queue
}

func newInbox(c *Call, first message) *inbox {
	in := &inbox{call: c, arrivals: make(chan struct{}, 1), takings: make(chan struct{}, 1)}
	in.push(first)
	ctx := c.ctx
	context.AfterFunc(ctx, func() { in.abandon(context.Cause(ctx)) })
	go in.fill(ctx)
	return in
}

func (in *inbox) fill(ctx context.Context) {
	for {
		if err := in.awaitRoom(); err != nil {
			in.abandon(err)
		}
		data, err := in.call.receive(ctx)
		if err != nil {
			in.end(err)
			return
		}
		in.push(data)
	}
}

func (in *inbox) awaitRoom() error {
	c := in.call
	bound := c.service.config.MaxUnanswered
	for {
		in.mu.Lock()
		held := in.bytes
		in.mu.Unlock()
		full := held > bound || c.service.calls.buffered.Load() > c.service.maxBuffered
		switch blocked := c.sending.elapsed(); {
		case held <= min(readAhead, bound), !full && blocked > blockedAfter:
			return nil
		case full && blocked > deafAfter:
			return fault.Invalid.Errorf("%d bytes of input wait behind replies that the client has not read, and the limit is %d for a call "+
				"and %d for all; read replies while sending, or send less in one exchange", held, bound, c.service.maxBuffered)
		}
		select {
		case <-in.takings:
		case <-time.After(blockedAfter):
		}
	}
}

func weight(data message) int64 {
	return int64(messageOverhead + len(data.Header) + len(data.Metadata) + len(data.Bytes()))
}

func (in *inbox) hold(bytes int64) {
	in.bytes += bytes
	in.call.service.calls.buffered.Add(bytes)
}

func (in *inbox) push(data message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err != nil {
		data.Free()
		data.release()
		return
	}
	in.queue = append(in.queue, data)
	in.hold(weight(data))
	signal(in.arrivals)
}

// end puts err after the queued messages.
func (in *inbox) end(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err == nil {
		in.err = err
	}
	signal(in.arrivals)
}

// abandon puts err in place of the queued messages, and of a clean end.
func (in *inbox) abandon(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, data := range in.queue {
		data.release()
	}
	in.queue, in.err = nil, err
	in.hold(-in.bytes)
	signal(in.arrivals)
}

// next waits for a message.
func (in *inbox) next() (message, error) {
	for {
		if data, err := in.take(); data.Data != nil || err != nil {
			return data, err
		}
		in.call.receiving.start()
		<-in.arrivals
		in.call.receiving.stop()
	}
}

func (in *inbox) take() (message, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.queue) == 0 {
		return message{}, in.err
	}
	data := in.queue[0]
	in.queue[0], in.queue = message{}, in.queue[1:]
	in.hold(-weight(data))
	signal(in.takings)
	return data, nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
