package service

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/budget"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/engine/arrays"
	"github.com/flightd/flightd/internal/engine/graphs"
	"github.com/flightd/flightd/internal/engine/sketches"
	"github.com/flightd/flightd/internal/engine/tables"
)

// DefaultStallTimeout is the default of Limits.StallTimeout. The others are budget.Ceilings.
const DefaultStallTimeout = time.Hour

// Limits bound what clients can make the server hold. Zero means the default.
type Limits struct {
	IPC arrowipc.Limits
	// MaxMessage bounds one message.
	MaxMessage int64
	// MaxCalls bounds the calls in progress, but for those of other nodes.
	MaxCalls int
	// MaxUnanswered bounds the input that one exchange buffers for a client
	// that sends without reading. All exchanges together get up to four times that.
	MaxUnanswered int64
	// StallTimeout ends a call whose client has neither sent nor read.
	StallTimeout time.Duration
}

// Config configures a Service.
type Config struct {
	Limits
	// Received bounds the messages that all calls hold, and Batches what they make of
	// them. Without the two there is no bound, and MaxMessage is left to gRPC.
	Received, Batches int64
	// Access, if nil, lets everyone do everything.
	Access *access.Policy
	// Advertise is the location of one node's endpoints. Empty means the
	// connection that asked.
	Advertise string
	// Fallback receives the calls that the service does not recognise.
	Fallback *Fallback
	Logger   *slog.Logger
	// LogPath is the file that an embedded server's Logger writes to.
	LogPath string
	// Observe, if set, is told of every finished call.
	Observe func(Outcome)
}

// Engines do the work of a service.
type Engines struct {
	Engine   *engine.Engine
	Tables   *tables.Engine
	Sketches *sketches.Engine
	Arrays   *arrays.Engine
	Graphs   *graphs.Engine
}

// Service implements flight.FlightServiceServer.
type Service struct {
	engine *engine.Engine
	config Config
	routes map[routeKey]route
	calls  calls

	received, batches *budget.Pool // nil without a budget
	overdrawing       gate
	maxBuffered       int64 // for all clients that send without reading
}

// New returns the service of some engines.
func New(e Engines, config Config) *Service {
	config.MaxCalls = cmp.Or(config.MaxCalls, budget.Ceilings.Calls)
	config.MaxUnanswered = cmp.Or(config.MaxUnanswered, budget.Ceilings.Unanswered)
	config.StallTimeout = cmp.Or(config.StallTimeout, DefaultStallTimeout)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &Service{engine: e.Engine, config: config, routes: map[routeKey]route{}, overdrawing: newGate()}
	if s.maxBuffered = 4 * config.MaxUnanswered; config.Received > 0 {
		s.received, s.batches = budget.NewPool(config.Received), budget.NewPool(config.Batches)
		s.maxBuffered = min(s.maxBuffered, config.Received*3/4)
	}
	s.calls.open = map[*Call]struct{}{}
	s.routeDatasets()
	s.routeVersions()
	s.routeTables(e.Tables)
	s.routeEdits(e.Tables)
	s.routeSketches(e.Sketches)
	s.routeGraphs(e.Graphs)
	s.routeArrays(e.Arrays)
	s.routeBackup()
	return s
}

// Close ends the calls in progress, refuses new ones, and returns once no
// handler uses the engine.
func (s *Service) Close() { s.calls.close() }

// Calls returns the number of calls in progress.
func (s *Service) Calls() int { return s.calls.count() }
