package crash

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/flightd/flightd/internal/check"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/pmem"
	wiring "github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/store"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sketchMemory makes checkpoints frequent.
const sketchMemory = 20 << 10

// server is the whole stack in this process. Compactions and checkpoints run in
// the request that causes them, and sweeps on demand.
type server struct {
	*client
	*wiring.Server
	close func() error
}

func serve(dir *pmem.Dir) (*server, error) {
	whole, err := wiring.Over(dir, wiring.Config{
		Store: store.Options{Retention: time.Nanosecond, ManualSweep: true}, Engine: engine.Options{Inline: true},
		SketchMemory: sketchMemory, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	rpc, listener := grpc.NewServer(), bufconn.Listen(64<<10)
	whole.Service.Register(rpc)
	go func() { _ = rpc.Serve(listener) }()
	c := dial("passthrough:", grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return listener.Dial() }))
	return &server{c, whole, func() error {
		err := c.conn.Close()
		rpc.Stop()
		return errors.Join(err, whole.Close())
	}}, nil
}

func (s *server) sweep() error { return s.Engine.Store.Sweep(context.Background()) }

// settle checks the server against every actor's model.
func settle(c *client, actors []*actor) error {
	o, err := observe(c)
	for _, a := range actors {
		if err == nil {
			err = a.settle(o)
		}
	}
	return err
}

// checkDir does what flightd check does, and closes dir.
func checkDir(dir *pmem.Dir) error {
	datasets, err := check.Dir(context.Background(), dir, func(int64) {})
	for _, d := range datasets {
		if len(d.Damage) > 0 {
			err = errors.Join(err, fmt.Errorf("check: %s: %q", d.Name, d.Damage))
		}
	}
	return errors.Join(err, dir.Close())
}
