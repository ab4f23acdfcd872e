package wire

import (
	"cmp"
	"context"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
)

const (
	readBuffer = 128 << 10

	// Fixed windows spare a bulk transfer the ramp from 64 KiB and the pings
	// that drive it, and bound what a stream that nobody reads can hold.
	streamWindow = 4 << 20
	connWindow   = 16 << 20

	// A silent peer is pinged after pingAfter and given up pingTimeout later,
	// which frees the snapshots of a client whose machine has gone.
	pingAfter   = time.Minute
	pingTimeout = 30 * time.Second
	// Clients may ping this often. gRPC's default hangs up on any that does so
	// more than every five minutes.
	minPingInterval = 5 * time.Second
)

// ServerOptions sets up a gRPC server for [Send] and [Recv], accepting
// messages of up to maxMessage bytes. They turn gRPC's write buffer off, so
// the server should serve a [Listener].
// A window of 0 is the default.
func ServerOptions(maxMessage int, window int64) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		experimental.BufferPool(buffers),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.WriteBufferSize(0),
		grpc.ReadBufferSize(readBuffer),
		grpc.StaticStreamWindowSize(int32(cmp.Or(window, streamWindow))),
		grpc.StaticConnWindowSize(connWindow),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
	}
}

// Dial returns a client for [Send] and [Recv] that connects, when first used,
// to an address on the network "tcp" or "unix". It accepts replies of any size.
// The options must include transport credentials.
func Dial(network, address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	authority := address
	if network == "unix" {
		authority = "localhost"
	}
	return grpc.NewClient("passthrough:///"+authority, append([]grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			socket, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return gather(socket), nil
		}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		experimental.WithBufferPool(buffers),
		grpc.WithWriteBufferSize(0),
		grpc.WithReadBufferSize(readBuffer),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}),
	}, options...)...)
}
