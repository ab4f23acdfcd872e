package client

import (
	"context"
	"encoding/json/v2"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/version"
)

// versionCheck keeps one connection from using a server of another release. Each call
// names this release in a header, which the server checks. The server's release is
// checked here before the first call, since not every release reads the header.
type versionCheck struct{ passed atomic.Bool }

// skipVersionCheck is the call option of the check's own call.
type skipVersionCheck struct{ grpc.EmptyCallOption }

func (v *versionCheck) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			if !slices.Contains(options, grpc.CallOption(skipVersionCheck{})) {
				if err := v.checkServer(ctx, conn); err != nil {
					return err
				}
			}
			return invoke(withVersion(ctx), method, request, reply, conn, options...)
		}),
		grpc.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			if err := v.checkServer(ctx, conn); err != nil {
				return nil, err
			}
			return open(withVersion(ctx), desc, conn, method, options...)
		}),
	}
}

func withVersion(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, version.Header, version.Current)
}

// checkServer returns a gRPC status, as the call that it precedes would.
func (v *versionCheck) checkServer(ctx context.Context, conn *grpc.ClientConn) error {
	if v.passed.Load() {
		return nil
	}
	var result flight.Result
	if err := conn.Invoke(ctx, servicePath+"DoAction", &flight.Action{Type: "server.info"}, &result, skipVersionCheck{}); err != nil {
		return err
	}
	var info protocol.ServerInfo
	if err := json.Unmarshal(result.Body, &info); err != nil {
		return status.Errorf(codes.Internal, "the reply to server.info is not valid: %v", err)
	}
	if err := version.Check("the server", info.Version, "the client"); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	v.passed.Store(true)
	return nil
}
