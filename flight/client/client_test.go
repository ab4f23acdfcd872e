package client_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/daemon"
	"github.com/flightd/flightd/tests/testcert"
)

func second[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

// serve returns the address of a real server.
func serve(t *testing.T, config daemon.Config) string {
	config.Data, config.Listen, config.Logger = t.TempDir(), "127.0.0.1:0", slog.New(slog.DiscardHandler)
	d := must(daemon.Start(config))
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(func() {
		stop()
		wantError(t, d.Wait(ctx), nil)
	})
	return d.Addr().String()
}

func dial(t *testing.T, address string, o client.Options) *client.Client {
	c := must(client.Dial(address, o))
	t.Cleanup(func() { wantError(t, c.Close(), nil) })
	return c
}

func connect(t *testing.T) *client.Client {
	return dial(t, serve(t, daemon.Config{}), client.Options{})
}

// A relay stands for a node that dies once it has sent a number of bytes.
type relay struct {
	net.Listener
	sent atomic.Int64
}

func newRelay(t *testing.T) *relay {
	r := &relay{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func (r *relay) forward(to string, limit int64) {
	near, err := r.Accept()
	if err != nil {
		return
	}
	far := must(net.Dial("tcp", to))
	go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
	n, _ := io.CopyN(near, far, limit)
	r.sent.Store(n)
	_, _ = r.Close(), near.Close()
}

func TestDatasets(t *testing.T) {
	c, ctx := connect(t), t.Context()
	if info := must(c.Info(ctx)); info.Memory != "file" {
		t.Errorf("info: %+v", info)
	}
	odd := "a/\\ufffd \ufffd <é>"
	must(c.Table(odd).Put(ctx, nil, client.Seq(rows(0, 3)), client.PutOptions{}))
	must(c.Sketches("s").Create(ctx, client.SketchOptions{LgK: 6}))

	wantError(t, c.Rename(ctx, odd, "s", false), client.ErrExists)
	wantError(t, c.Rename(ctx, odd, "t\xff", false), client.ErrInvalid)
	wantError(t, c.Rename(ctx, odd, "t", false), nil)
	list := must(c.List(ctx))
	if len(list) != 2 || list[0].LgK != 6 || list[0].TableFacts != nil || list[1].Rows != 3 || list[1].ArrayFacts != nil {
		t.Errorf("list: %+v", list)
	}
	wantError(t, second(c.Table("s").Describe(ctx)), client.ErrInvalid)
	wantError(t, second(c.Table("s").Scan(ctx, client.ScanOptions{})), client.ErrInvalid)
	wantError(t, c.Drop(ctx, "t"), nil)

	_, err := c.Describe(ctx, "t")
	wantError(t, err, client.ErrNotFound)
	if status.Code(err) != codes.NotFound || !strings.Contains(err.Error(), `"t"`) || strings.Contains(err.Error(), "NOT_FOUND") {
		t.Errorf("the error is %q, with the code %v", err, status.Code(err))
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, second(c.List(cancelled)), context.Canceled)
}

func TestDialRefusesMistakes(t *testing.T) {
	for _, address := range []string{"", "localhost", "localhost:", "http://localhost:1", "grpc+unix://", "localhost:1,"} {
		wantError(t, second(client.Dial(address, client.Options{})), client.ErrInvalid)
	}
	for _, o := range []client.Options{{Compression: "gzip"}, {Token: "secret\n"}} {
		wantError(t, second(client.Dial("localhost:1", o)), client.ErrInvalid)
	}
}

func TestCredentialsAndTLS(t *testing.T) {
	cert, key := testcert.New(t)
	dir := must(os.MkdirTemp("", "")) // a socket's path must be short
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	address := serve(t, daemon.Config{TLSCert: cert, TLSKey: key, TLSClientCA: cert, Socket: socket, Credentials: "read:looker write:ann:pass:word"})
	mutual := must(access.ClientTLS(cert, cert, key, nil))
	ctx, large := t.Context(), rows(0, 50_000)

	writer := dial(t, "grpc+tls://"+address, client.Options{TLS: mutual, User: "ann", Password: "pass:word", NoMapping: true})
	must(writer.Table("t").Put(ctx, nil, client.Seq(large), client.PutOptions{}))
	wantRows(t, must(writer.Table("t").Scan(ctx, client.ScanOptions{})), 0, 50_000)

	reader := dial(t, "grpc+unix://"+socket, client.Options{Token: "looker"})
	wantRows(t, must(reader.Table("t").Scan(ctx, client.ScanOptions{})), 0, 50_000)
	wantError(t, second(reader.Table("t").Put(ctx, nil, client.Seq(large, large, large), client.PutOptions{})), client.ErrDenied)

	wantError(t, second(dial(t, address, client.Options{TLS: mutual, Token: "other"}).Info(ctx)), client.ErrUnauthenticated)
	anonymous := dial(t, address, client.Options{TLS: must(access.ClientTLS(cert, "", "", nil)), Token: "looker"})
	wantError(t, anonymous.Drop(ctx, "t"), client.ErrUnavailable)
}

func TestScanResumesWhenItsNodeDies(t *testing.T) {
	const limit = 3 << 20
	owner := newRelay(t)
	address := serve(t, daemon.Config{Advertise: "grpc://" + owner.Addr().String()})
	go owner.forward(address, limit)
	table := dial(t, address, client.Options{NoMapping: true}).Table("t")
	must(table.Put(t.Context(), nil, client.Seq(rows(0, 300_000)), client.PutOptions{}))

	wantRows(t, must(table.Scan(t.Context(), client.ScanOptions{Start: 7})), 7, 300_000)
	if sent := owner.sent.Load(); sent != limit {
		t.Errorf("the endpoint's location sent %d bytes", sent)
	}
	wantRows(t, must(table.Scan(t.Context(), client.ScanOptions{Stop: new(int64(9))})), 0, 9)
}

func TestNextSeedTakesOver(t *testing.T) {
	address, first := serve(t, daemon.Config{}), newRelay(t)
	go first.forward(address, 100_000)
	c := dial(t, first.Addr().String()+", "+address, client.Options{})
	must(c.Table("t").Put(t.Context(), nil, client.Seq(rows(0, 20_000)), client.PutOptions{}))
	all := make([]int64, 20_000)
	for i := range all {
		all[i] = int64(i)
	}
	var takes sync.WaitGroup
	for range 4 {
		takes.Go(func() {
			records, err := c.Table("t").Take(t.Context(), all, client.TakeOptions{})
			wantError(t, err, nil)
			wantRecords(t, client.Seq(records...), 0, 20_000)
		})
	}
	takes.Wait()
	if first.sent.Load() == 0 {
		t.Error("the first seed did not die")
	}

	ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
	defer cancel()
	wantError(t, second(dial(t, first.Addr().String(), client.Options{}).Info(ctx)), context.DeadlineExceeded)
}

func TestCustomCalls(t *testing.T) {
	c, ctx := connect(t), t.Context()
	must(c.Table("t").Put(ctx, nil, client.Seq(rows(0, 10)), client.PutOptions{}))
	name := map[string]any{"name": "t"}
	var described struct{ Rows int }
	if wantError(t, c.Action(ctx, "describe", name, &described), nil); described.Rows != 10 {
		t.Errorf("described %+v", described)
	}
	wantError(t, c.Action(ctx, "no.such", nil, nil), client.ErrInvalid)
	wantRows(t, must(c.Get(ctx, "table.scan", name)), 0, 10)

	x := must(c.Exchange(ctx, "table.take", name))
	wantError(t, errors.Join(x.Send(record(`row:int64`, `[{"row": 4}]`)), x.Send(record(`row:int64`, `[{"row": 5}]`))), nil)
	wantError(t, x.Send(rows(0, 1)), client.ErrInvalid)
	x.CloseSend()
	wantRows(t, x.Reader, 4, 6)
}
