package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/version"
	"github.com/flightd/flightd/internal/wire"
)

// envelope is the descriptor of every call from one node to another. The request
// itself is the app metadata of the same message, because it may list millions of
// chunks, and a descriptor may not exceed protocol.MaxRequest.
type envelope struct {
	// To guards against a new node at an old node's address.
	To      string `json:"to"`
	Epoch   int64  `json:"epoch"`
	Slot    int    `json:"slot"`
	Version string `json:"version"`
}

// damageTrailer tells damaged data from a node's other failures, which share its code.
const damageTrailer = "flightd-damage"

var errPeerFailed = errors.New("a node failed")

// exchange is a call to another node.
type exchange struct {
	ctx    context.Context
	uri    string
	stream grpc.ClientStream
	close  context.CancelFunc
}

// call starts a DoExchange on a node. The caller closes it.
func (n *Node) call(ctx context.Context, v *view, node, op string, slot int, request any) (*exchange, error) {
	uri := v.Nodes[node].URI
	if !v.alive(node) {
		return nil, fault.Unavailable.Errorf("node %s is down", uri)
	}
	command, err := protocol.Marshal(op, envelope{node, v.record.Revision, slot, version.Current})
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	conn, err := n.links.to(uri)
	if err != nil {
		return nil, err
	}
	x := &exchange{uri: uri}
	x.ctx, x.close = context.WithCancel(ctx)
	if x.stream, err = flight.NewFlightServiceClient(conn).DoExchange(metadata.AppendToOutgoingContext(x.ctx, protocol.NodeHeader, "1")); err == nil {
		err = x.send(&wire.Data{Descriptor: &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}, Metadata: body})
	} else {
		err = x.failure(err)
	}
	if err != nil {
		x.close()
		return nil, err
	}
	return x, nil
}

// send copies, since the caller may reuse a batch as soon as its task has
// failed, while gRPC still holds it.
func (x *exchange) send(data *wire.Data) error {
	if err := wire.SendCopy(x.stream, data); err != nil && !errors.Is(err, io.EOF) {
		return x.failure(err)
	}
	return nil // after io.EOF, replies gives the reason
}

// replies ends the input, and passes each message of the answer to take.
func (x *exchange) replies(take func(*wire.Data) error) error {
	if err := x.stream.CloseSend(); err != nil {
		return x.failure(err)
	}
	for {
		data, err := wire.Recv(x.stream)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return x.failure(err)
		}
		if err := take(data); err != nil {
			return err
		}
	}
}

// ask runs an op on a node, and waits until it is done.
func (n *Node) ask(ctx context.Context, v *view, node, op string, slot int, request any) error {
	x, err := n.call(ctx, v, node, op, slot, request)
	if err != nil {
		return err
	}
	defer x.close()
	return x.replies(func(*wire.Data) error { return nil })
}

// query runs an op on a node, and returns what that replies with.
func (n *Node) query[T any](ctx context.Context, v *view, node, op string, request any) (reply T, err error) {
	x, err := n.call(ctx, v, node, op, 0, request)
	if err != nil {
		return reply, err
	}
	defer x.close()
	var text []byte
	err = x.replies(func(data *wire.Data) error {
		defer data.Free()
		text = append(text, data.Bytes()...)
		return nil
	})
	if err != nil {
		return reply, err
	}
	return reply, json.Unmarshal(text, &reply)
}

// queryAll asks every live node, this one included, and returns the replies that came.
func (n *Node) queryAll[T any](ctx context.Context, v *view, op string, timeout time.Duration) (replies map[string]T, failures map[string]error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	replies, failures = map[string]T{}, map[string]error{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for node := range v.live {
		asking.Go(func() {
			reply, err := n.query[T](ctx, v, node, op, nil)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[node] = err
			} else {
				replies[node] = reply
			}
		})
	}
	asking.Wait()
	return replies, failures
}

// failure turns a peer's error back into the class that it had there.
func (x *exchange) failure(err error) error {
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	s := status.Convert(err)
	name, message, _ := strings.Cut(s.Message(), ": ")
	switch {
	case s.Code() == codes.InvalidArgument:
		return fault.Invalid.Errorf("%s", message)
	case s.Code() == codes.Aborted:
		return fault.Conflict.Errorf("%s", message)
	case s.Code() == codes.NotFound:
		return fault.NotFound.Errorf("%s", message)
	case s.Code() == codes.AlreadyExists:
		return fault.Exists.Errorf("%s", message)
	case name == "INTERNAL" && x.stream != nil && len(x.stream.Trailer().Get(damageTrailer)) > 0:
		return fault.Corrupt.Errorf("node %s: %s", x.uri, message)
	case name == "INTERNAL":
		return fmt.Errorf("%w at %s: %s", errPeerFailed, x.uri, message)
	}
	return fault.Unavailable.Errorf("node %s: %s", x.uri, strings.TrimPrefix(s.Message(), "UNAVAILABLE: "))
}
