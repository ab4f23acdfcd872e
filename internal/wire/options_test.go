package wire

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"
)

func TestAnIdleCallOutlastsItsClientsPings(t *testing.T) {
	idle := func(options ...grpc.ServerOption) (err error) {
		synctest.Test(t, func(t *testing.T) {
			server := grpc.NewServer(append(options, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
				time.Sleep(time.Hour)
				return stream.SendMsg(&emptypb.Empty{})
			}), grpc.WaitForHandlers(true))...)
			defer server.Stop()
			listener := bufconn.Listen(1 << 16)
			go func() { _ = server.Serve(listener) }()
			conn := must(grpc.NewClient("passthrough:///memory",
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
				grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second})))
			err = call(t.Context(), t, conn).RecvMsg(&emptypb.Empty{})
		})
		return err
	}
	if idle() == nil {
		t.Error("gRPC's defaults bore the pings too, so this test shows nothing")
	}
	if err := idle(ServerOptions(1<<20, 0)...); err != nil {
		t.Error(err)
	}
}
