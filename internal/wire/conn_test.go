package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/flightd/flightd/tests/testcert"
)

// A setup is one way that a host may have configured gRPC.
type setup struct {
	name                  string
	options, gathers, tls bool
}

var (
	tuned  = setup{"tuned", true, true, false}
	setups = []setup{tuned, {"tuned with TLS", true, true, true}, {"no listener", true, false, false}, {"no options", false, true, false}, {"stock", false, false, false}}
)

// serve runs handle for every call to an unknown method.
func (s setup) serve(t testing.TB, handle func(grpc.ServerStream) error) (address string, dial grpc.DialOption) {
	options := []grpc.ServerOption{grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return handle(stream) })}
	if s.options {
		options = append(options, ServerOptions(64<<20, 0)...)
	}
	transport := insecure.NewCredentials()
	if s.tls {
		cert, key := testcert.New(t)
		options = append(options, grpc.Creds(must(credentials.NewServerTLSFromFile(cert, key))))
		transport = must(credentials.NewClientTLSFromFile(cert, ""))
	}
	server := grpc.NewServer(options...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	if s.gathers {
		l = Listener(l)
	}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String(), grpc.WithTransportCredentials(transport)
}

func call(ctx context.Context, t testing.TB, conn *grpc.ClientConn) grpc.ClientStream {
	t.Cleanup(func() { _ = conn.Close() })
	return must(conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/test/Call"))
}

func TestEverySetupCarriesTheSameBytes(t *testing.T) {
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			baseline := liveMappings()
			var sent atomic.Int64
			// The reply is the request between two parts of a mapping that is gone
			// by the time gRPC writes it.
			addr, transport := s.serve(t, func(stream grpc.ServerStream) error {
				for {
					d, err := Recv(stream)
					if err != nil {
						return nil
					}
					m := mapped(t, 300_000)
					body := [][]byte{m.Bytes()[:70], d.Bytes(), m.Bytes()[70:]}
					err = Send(stream, &Data{Header: d.Header, Body: body, Sent: func() { d.Free(); sent.Add(1) }})
					if m.Release(); err != nil {
						return err
					}
				}
			})
			file := noise(1, make([]byte, 300_000))
			sizes := []int{0, 5, 16<<10 - 5, 3 << 20, 70_000}
			for _, conn := range []*grpc.ClientConn{must(Dial("tcp", addr, transport)), must(grpc.NewClient(addr, transport))} {
				stream := call(t.Context(), t, conn)
				for _, size := range sizes {
					body := noise(2, make([]byte, size))
					want := bytes.Join([][]byte{file[:70], body, file[70:]}, nil)
					if err := SendCopy(stream, &Data{Header: []byte("h"), Body: [][]byte{body}}); err != nil {
						t.Fatal(err)
					}
					clear(body)
					if got := must(Recv(stream)); string(got.Header) != "h" || !bytes.Equal(got.Bytes(), want) || address(got.Bytes())%64 != 0 {
						t.Fatalf("a body of %d bytes came back changed or unaligned", size)
					}
				}
				if _, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}); err != nil {
					t.Errorf("the host's other service: %v", err)
				}
			}
			eventually(t, "all is given back", func() bool { return liveMappings() == baseline && sent.Load() == int64(2*len(sizes)) })
		})
	}
}

// flood sends a mapping again and again, and owns it only while the call lasts.
func flood(t testing.TB, size, times int) func(grpc.ServerStream) error {
	return func(stream grpc.ServerStream) (err error) {
		m := mapped(t, size)
		defer m.Release()
		d := &Data{Header: make([]byte, 240), Body: [][]byte{m.Bytes()[:1000], m.Bytes()[1000:]}}
		for i := 0; i < times && err == nil; i++ {
			err = Send(stream, d)
		}
		return err
	}
}

func TestLeasesReturnFromAbandonedCalls(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection must not come by luck
	for _, s := range setups[:2] {
		for _, how := range []string{"cancelled", "killed", "killed after the handler returned"} {
			t.Run(s.name+"/"+how, func(t *testing.T) {
				baseline, times := liveMappings(), 1000
				if how == "killed after the handler returned" {
					times = 1
				}
				addr, transport := s.serve(t, flood(t, 8<<20, times))
				sockets := make(chan *net.TCPConn, 1)
				conn := must(grpc.NewClient(addr, transport, grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
					socket := must(net.Dial("tcp", addr)).(*net.TCPConn)
					sockets <- socket
					return socket, nil
				})))
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				// The headers come with the first message, which is larger than the
				// window of a client that does not read.
				must(call(ctx, t, conn).Header())
				if liveMappings() != baseline+1 {
					t.Fatal("nothing is leased")
				}
				if how == "cancelled" {
					cancel()
				} else if socket := <-sockets; errors.Join(socket.SetLinger(0), socket.Close()) != nil {
					t.Fatal("cannot reset the connection")
				}
				eventually(t, "the mapping is released", func() bool { return liveMappings() == baseline })
			})
		}
	}
}

// lossyStream is cancelled just as it takes a message, which it never frees.
// gRPC does that too rarely for a test to wait for.
type lossyStream struct {
	ctx    context.Context
	cancel func()
}

func (s lossyStream) Context() context.Context { return s.ctx }

func (s lossyStream) SendMsg(m any) error {
	s.cancel()
	_, err := newCodec().Marshal(m)
	return err
}

func TestLeaseReturnsFromAMessageThatCrossedACancellation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	baseline := liveMappings()
	open, _ := socketPair(t)
	ctx, cancel := context.WithCancel(peer.NewContext(t.Context(), &peer.Peer{LocalAddr: open.LocalAddr()}))
	m := mapped(t, 1<<20)
	if err := Send(lossyStream{ctx, cancel}, &Data{Body: [][]byte{m.Bytes()}}); err != nil {
		t.Fatal(err)
	}
	m.Release()
	eventually(t, "the mapping is released", func() bool { return liveMappings() == baseline })
}

func drain(t testing.TB, stream grpc.ClientStream) (bytes int) {
	for {
		d, err := Recv(stream)
		if errors.Is(err, io.EOF) {
			return bytes
		} else if err != nil {
			t.Fatal(err)
		}
		bytes += len(d.Bytes())
		d.Free()
	}
}

func TestSendingAllocatesLittle(t *testing.T) {
	m := mapped(t, 256<<10)
	defer m.Release()
	d := Data{Header: make([]byte, 240), Body: [][]byte{m.Bytes()[:1000], m.Bytes()[1000:]}}
	const messages = 4096 // 1 GiB
	var before, after runtime.MemStats
	q := new(queue)
	runtime.ReadMemStats(&before)
	for range messages {
		message := must(newCodec().Marshal(&outgoing{Data: d}))
		for _, b := range message {
			q.add(b.ReadOnlyData())
		}
		if last := q.pieces[len(q.pieces)-1]; len(q.pieces) != 2 || address(last) != address(d.Body[1]) {
			t.Fatal("the kernel would not be given the mapping")
		}
		message.Free()
		q.reset()
	}
	runtime.ReadMemStats(&after)
	// Under the race detector pools drop a quarter of what they are given.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2<<20 && !poolsLeak() {
		t.Errorf("1 GiB took %d bytes of heap", allocated)
	}
}

func poolsLeak() bool {
	return testing.AllocsPerRun(1, func() {
		for range 100 {
			buffers.Put(buffers.Get(1))
		}
	}) > 10
}

func socketPair(t *testing.T) (*conn, net.Conn) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	far := must(net.Dial("tcp", l.Addr().String()))
	near := must(Listener(l).Accept()).(*conn)
	t.Cleanup(func() { _, _, _ = l.Close(), far.Close(), near.Close() })
	return near, far
}

func TestConnKeepsOrderAndFlushesOnClose(t *testing.T) {
	near, far := socketPair(t)
	received := make(chan []byte)
	go func() { received <- must(io.ReadAll(far)) }()
	m, heap, r := mapped(t, 1<<18), make([]byte, 1<<18), rand.New(rand.NewPCG(3, 4))
	var want []byte
	for i := range 2000 {
		n := r.IntN(1 << r.IntN(18))
		b := m.Bytes()[i:][:n]
		if r.IntN(2) == 0 {
			b = noise(byte(i), heap[:n]) // overwrites what was last written
		}
		must(near.Write(b))
		want = append(want, b...)
	}
	m.Release()
	if err := near.Close(); err != nil {
		t.Fatal(err)
	}
	if got := <-received; !bytes.Equal(got, want) {
		t.Errorf("received %d bytes that are not the %d written", len(got), len(want))
	}
	if _, err := near.Write(heap); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a write after Close gave %v", err)
	}
}

func TestBlockedWriteEnds(t *testing.T) {
	for want, interrupt := range map[error]func(*conn) error{
		net.ErrClosed:          (*conn).Close,
		os.ErrDeadlineExceeded: func(c *conn) error { return c.SetWriteDeadline(time.Now()) },
	} {
		baseline := liveMappings()
		near, _ := socketPair(t)
		m := mapped(t, 1<<20)
		time.AfterFunc(50*time.Millisecond, func() { _ = interrupt(near) })
		var err error
		for err == nil {
			_, err = near.Write(m.Bytes())
		}
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		m.Release()
		_ = near.Close()
		eventually(t, "the queue is given up", func() bool { return liveMappings() == baseline })
	}
}

func BenchmarkStream(b *testing.B) {
	for _, s := range setups {
		b.Run(s.name, func(b *testing.B) {
			const size = 256 << 10
			addr, transport := s.serve(b, flood(b, size, b.N))
			b.SetBytes(size)
			b.ReportAllocs()
			if got := drain(b, call(b.Context(), b, must(Dial("tcp", addr, transport)))); got != size*b.N {
				b.Fatalf("received %d bytes", got)
			}
		})
	}
}
