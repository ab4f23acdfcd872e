package service

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/flightd/flightd/internal/gen/flight"
)

// Fallback is a host's own Flight service. It is called through the handlers of its
// generated code, so its message types may be those of any Arrow release.
type Fallback struct {
	desc   *grpc.ServiceDesc
	server any
}

// NewFallback returns the Flight service that register registers.
func NewFallback(register func(grpc.ServiceRegistrar)) (*Fallback, error) {
	var registered fallbackRegistrar
	register(&registered)
	var names []string
	for _, f := range registered {
		names = append(names, f.desc.ServiceName)
	}
	if expected := flight.FlightService_ServiceDesc.ServiceName; !slices.Equal(names, []string{expected}) {
		return nil, fmt.Errorf("Config.Fallback registered the services %q, but must register only %q", names, expected)
	}
	return registered[0], nil
}

type fallbackRegistrar []*Fallback

func (r *fallbackRegistrar) RegisterService(desc *grpc.ServiceDesc, server any) {
	*r = append(*r, &Fallback{desc, server})
}

// callUnary calls a unary method of the fallback, and decodes its result into reply.
func callUnary[Reply proto.Message](ctx context.Context, f *Fallback, name string, request proto.Message, reply Reply) (Reply, error) {
	i := slices.IndexFunc(f.desc.Methods, func(m grpc.MethodDesc) bool { return m.MethodName == name })
	if i < 0 {
		return reply, status.Errorf(codes.Unimplemented, "the fallback has no method %s", name)
	}
	result, err := f.desc.Methods[i].Handler(f.server, ctx, func(m any) error { return convertMessage(request, m) }, nil)
	if err != nil {
		return reply, err
	}
	return reply, convertMessage(result, reply)
}

// callStream passes a stream to a method of the fallback. first, if not nil, is the
// message that was already received to route the call.
func (f *Fallback) callStream(name string, stream grpc.ServerStream, first proto.Message) error {
	i := slices.IndexFunc(f.desc.Streams, func(m grpc.StreamDesc) bool { return m.StreamName == name })
	if i < 0 {
		return status.Errorf(codes.Unimplemented, "the fallback has no method %s", name)
	}
	return f.desc.Streams[i].Handler(f.server, &replayStream{stream, first})
}

// appendListing continues a listing that ended with err with the fallback's, if there is one.
func (f *Fallback) appendListing(err error, name string, stream grpc.ServerStream, request proto.Message) error {
	if err != nil || f == nil {
		return err
	}
	if err := f.callStream(name, stream, request); status.Code(err) != codes.Unimplemented {
		return err
	}
	return nil
}

// replayStream yields first, and then the stream's remaining messages.
type replayStream struct {
	grpc.ServerStream
	first proto.Message
}

func (r *replayStream) RecvMsg(message any) error {
	first := r.first
	if first == nil {
		return r.ServerStream.RecvMsg(message)
	}
	r.first = nil
	return convertMessage(first, message)
}

// convertMessage copies between two generated types that have the same encoding.
func convertMessage(source, target any) error {
	from, isSourceValid := source.(proto.Message)
	to, isTargetValid := target.(proto.Message)
	if !isSourceValid || !isTargetValid {
		return status.Errorf(codes.Internal, "cannot convert %T to %T: both must be protobuf messages", source, target)
	}
	encoded, err := proto.Marshal(from)
	if err != nil {
		return err
	}
	return proto.Unmarshal(encoded, to)
}
