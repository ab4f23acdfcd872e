package service_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/store"
)

// fixtures make the datasets that each input starts with.
var fixtures = []string{
	`{"op":"table.put","name":"t","mode":"create"}`,
	`{"op":"hll.create","name":"s","lg_k":4}`,
	`{"op":"hll.add","name":"s"}`,
	`{"op":"array.create","name":"a","dtype":"int32","shape":[5,6],"chunks":[2,4]}`,
	`{"op":"array.write","name":"a"}`,
}

const shortTimeout = 50 * time.Millisecond

// directServer is a service in memory, which is called without gRPC.
type directServer struct {
	*service.Service
	close   func()
	t       *testing.T
	timeout time.Duration
	picks   []byte // for tickets
}

func newDirectServer(t *testing.T, memory int64) *directServer {
	s := openDirectServer(t, memory)
	t.Cleanup(s.close)
	return s
}

func openDirectServer(t *testing.T, memory int64) *directServer {
	s := &directServer{t: t, timeout: time.Minute}
	log := slog.New(slog.NewTextHandler(failWriter{s}, &slog.HandlerOptions{Level: slog.LevelError}))
	whole := must(server.Over(pmem.Volatile(), server.Config{
		Store: store.Options{ManualSweep: true}, Engine: engine.Options{MemoryLimit: memory, Inline: true}, Logger: log,
	}))
	s.Service, s.close = whole.Service, func() {
		stuck := time.AfterFunc(30*time.Second, func() { panic("a handler outlived its call") })
		defer stuck.Stop()
		must(0, whole.Close())
	}
	for _, request := range fixtures {
		if !s.try(request) {
			t.Fatalf("no method served %s", request)
		}
	}
	return s
}

// failWriter fails a test with what the server logs, such as the stack of a panic.
type failWriter struct{ *directServer }

func (w failWriter) Write(line []byte) (int, error) {
	w.t.Errorf("%s", line)
	return len(line), nil
}

// try sends a request by every method, and reports whether any served it.
func (s *directServer) try(request string) (served bool) {
	// A valid request may be for years of work.
	if s.timeout = time.Minute; !slices.Contains(fixtures, request) && !slices.Contains(validRequests, request) {
		s.timeout = shortTimeout
	}
	command, op, body, input := []byte(request), "", []byte(request), []int64(nil)
	if fields, err := protocol.Parse(command); err == nil && fields.Take("input", &input) == nil {
		command = must(json.Marshal(fields))
		_ = fields.Take("op", &op)
		body = must(json.Marshal(fields))
	}
	descriptor := &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}
	call := func(method func(*fakeStream) error) { served = s.call(request, method) || served }
	call(func(f *fakeStream) error {
		return s.DoGet(&flight.Ticket{Ticket: command}, typedStream[flight.FlightData]{f})
	})
	call(func(f *fakeStream) error {
		return s.DoAction(&flight.Action{Type: op, Body: body}, typedStream[flight.Result]{f})
	})
	call(func(f *fakeStream) error { return s.DoPut(typedStream[flight.PutResult]{f.with(descriptor, input)}) })
	call(func(f *fakeStream) error {
		return s.DoExchange(typedStream[flight.FlightData]{f.with(descriptor, input)})
	})
	return s.tryTicket(command) || served
}

// tryTicket plans a request, and reads its last ticket with the numbers that picks chooses.
func (s *directServer) tryTicket(command []byte) (planned bool) {
	var info *flight.FlightInfo
	planned = s.call(string(command), func(f *fakeStream) (err error) {
		info, err = s.GetFlightInfo(f.ctx, &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command})
		return err
	})
	if endpoints := info.GetEndpoint(); len(endpoints) > 0 {
		ticket := withOddNumbers(string(endpoints[len(endpoints)-1].Ticket.Ticket), s.picks)
		s.call(ticket, func(f *fakeStream) error {
			return s.DoGet(&flight.Ticket{Ticket: []byte(ticket)}, typedStream[flight.FlightData]{f})
		})
	}
	return planned
}

func (s *directServer) call(request string, method func(*fakeStream) error) (served bool) {
	ctx, cancel := context.WithTimeout(s.t.Context(), s.timeout)
	defer cancel()
	err := method(&fakeStream{ctx: ctx})
	if !slices.Contains([]codes.Code{codes.OK, codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.Aborted, codes.DeadlineExceeded}, status.Code(err)) {
		s.t.Errorf("%s: %v", request, err)
	}
	return err == nil
}

// fakeStream gives a handler its input.
type fakeStream struct {
	grpc.ServerStream
	ctx   context.Context
	input []*flight.FlightData
	sent  func(any) // if set
}

// with queues a descriptor, and one row that has the columns of every op.
func (f *fakeStream) with(descriptor *flight.FlightDescriptor, numbers []int64) *fakeStream {
	n := []int64{0, 1, 2, 2, 5}
	copy(n, numbers)
	list := func(items ...int64) *arrowipc.Array {
		return arrowipc.Lists([]int32{0, int32(len(items))}, arrowipc.Numbers(items))
	}
	var fields []*arrowipc.Field
	for _, name := range []string{"row", "key", "item"} {
		fields = append(fields, arrowipc.NumberField[int64](name))
	}
	for _, name := range []string{"keys", "start", "shape", "values"} {
		fields = append(fields, arrowipc.ListField(name, arrowipc.NumberType[int64]()))
	}
	schema := arrowipc.SchemaOf(nil, fields...)
	row := arrowipc.NewBatch(schema, arrowipc.Numbers(n[:1]), arrowipc.Numbers(n[:1]), arrowipc.Numbers(n[1:2]),
		list(n[:2]...), list(n[:2]...), list(n[2:4]...), list(n[4], 1, 2, 3))
	f.input = append(f.input, &flight.FlightData{FlightDescriptor: descriptor, DataHeader: schema.Header()})
	must(0, arrowipc.NewEncoder(schema, arrowipc.Uncompressed).Encode(row, func(m arrowipc.Message) error {
		f.input = append(f.input, &flight.FlightData{DataHeader: slices.Clone(m.Header), DataBody: slices.Concat(m.Body...)})
		return nil
	}))
	f.input = append(f.input, &flight.FlightData{AppMetadata: []byte(protocol.CommitMark)})
	return f
}

func (f *fakeStream) Context() context.Context { return f.ctx }

func (f *fakeStream) SendMsg(m any) error {
	if f.sent != nil {
		f.sent(m)
	}
	return nil
}

func (f *fakeStream) RecvMsg(m any) error {
	if len(f.input) == 0 {
		return io.EOF
	}
	proto.Merge(m.(proto.Message), f.input[0])
	f.input = f.input[1:]
	return nil
}

// typedStream has the methods that Flight's generated interfaces add.
type typedStream[Reply any] struct{ *fakeStream }

func (s typedStream[Reply]) Send(reply *Reply) error { return s.SendMsg(reply) }

func (s typedStream[Reply]) Recv() (*flight.FlightData, error) {
	data := new(flight.FlightData)
	return data, s.RecvMsg(data)
}
