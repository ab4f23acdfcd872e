package flight

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc"

	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/budget"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wire"
	"github.com/flightd/flightd/transform"
)

// Config configures a Service. Each zero field has the default that it has in
// flightd serve.
type Config struct {
	// RequireDAX refuses a directory that is not on persistent memory.
	RequireDAX bool
	// Group may read the data files, as clients that map them must.
	Group string
	// Retention is how long a replaced version stays readable.
	Retention time.Duration
	// Credentials are entries such as "read:TOKEN" and "write:USER:PASSWORD",
	// separated by white space. If empty, every caller may do everything.
	Credentials string
	// Advertise is the URI that endpoints name. If empty, they name none.
	Advertise string
	Limits    Limits

	// Fallback registers the host's own Flight service, of any Arrow release, by
	// calling RegisterFlightServiceServer of that release's arrow/flight/gen/flight.
	// The service receives the calls that flightd does not recognise: other ops,
	// actions and tickets, and paths that name none of flightd's datasets. It checks
	// access to them itself.
	Fallback func(grpc.ServiceRegistrar)
	// Funcs are further functions for array.join.
	Funcs  []transform.Func
	Logger *slog.Logger
}

// Limits bound what clients can make a Service hold. Sizes are in bytes.
type Limits struct {
	// MaxMemory bounds the heap of all of flightd's work together, and lowers the limits
	// below that are zero to fit. Without it there is no such bound. With it, stream
	// interceptors do not see the messages that flightd receives.
	MaxMemory int64
	// Memory is shared by all running joins.
	Memory int64
	// Message bounds one gRPC message, for all of the host's services.
	Message int
	// Decoded bounds one batch once it is decompressed.
	Decoded int64
	// Unanswered bounds the input buffered for a client that does not read.
	Unanswered int64
	// Calls bounds the calls in progress.
	Calls int
	// Stall ends a call whose client neither sends nor reads.
	Stall time.Duration
}

// Service is flightd over one data directory.
type Service struct {
	server     *server.Server
	maxMessage int
}

// Open opens a data directory, creating it if need be, and keeps other processes
// out of it until Close.
func Open(dir string, config Config) (_ *Service, err error) {
	limits := config.Limits
	if min(limits.MaxMemory, limits.Memory, int64(limits.Message), limits.Decoded, limits.Unanswered, int64(limits.Calls), int64(limits.Stall), int64(config.Retention)) < 0 {
		return nil, errors.New("a limit or the retention is negative; zero means the default")
	}
	for i, f := range config.Funcs {
		if _, err := transform.ParseFunc(f.String(), config.Funcs[:i]...); err == nil {
			return nil, fmt.Errorf("there is already a join function named %q", f)
		}
	}
	var policy *access.Policy
	if config.Credentials != "" {
		if policy, err = access.Parse(config.Credentials); err != nil {
			return nil, err
		}
	}
	var fallback *service.Fallback
	if config.Fallback != nil {
		if fallback, err = service.NewFallback(config.Fallback); err != nil {
			return nil, err
		}
	}
	whole, err := server.Open(dir, server.Config{
		Dir:    pmem.Options{RequireDAX: config.RequireDAX, Group: config.Group},
		Store:  store.Options{Retention: config.Retention},
		Engine: engine.Options{MemoryLimit: limits.Memory},
		Service: service.Config{
			Limits: service.Limits{
				MaxMessage: int64(limits.Message),
				IPC:        arrowipc.Limits{MaxDecoded: limits.Decoded}, MaxCalls: limits.Calls, MaxUnanswered: limits.Unanswered, StallTimeout: limits.Stall,
			},
			Access: policy, Advertise: config.Advertise, Fallback: fallback,
		},
		MaxMemory: limits.MaxMemory, Funcs: config.Funcs, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	return &Service{whole, cmp.Or(limits.Message, int(budget.Ceilings.Message))}, nil
}

// ServerOptions are for grpc.NewServer. They set the codec, the limit on
// messages, keepalive and buffering, which gRPC has only for a whole server.
func (s *Service) ServerOptions() []grpc.ServerOption {
	return wire.ServerOptions(s.maxMessage, s.server.Shares.Window)
}

// Register adds the Flight service to a server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	s.server.Service.Register(server)
}

// Listener returns l with connections that gather their writes. A server that
// has ServerOptions should serve it, with or without TLS.
func Listener(l net.Listener) net.Listener { return wire.Listener(l) }

// Close ends the calls in progress and closes the directory. To let calls finish,
// stop the gRPC server gracefully first.
func (s *Service) Close() error { return s.server.Close() }
