package service

import (
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
)

// method is a Flight call that carries a request.
type method string

const (
	doAction      method = "DoAction"
	getFlightInfo method = "GetFlightInfo"
	doGet         method = "DoGet"
	doPut         method = "DoPut"
	doExchange    method = "DoExchange"
)

// Need is the access that an operation requires.
type Need bool

// An operation that only sometimes writes needs Reads, and calls Call.MayWrite.
const (
	Reads  Need = false
	Writes Need = true
)

type routeKey struct {
	method method
	op     string
}

type route struct {
	need Need
	help string
	// handle returns what the method sends last, if anything.
	handle func(*Call, protocol.Request) (any, error)
}

func (s *Service) addRoute[R any](key routeKey, need Need, help string, handle func(*Call, R) (any, error)) {
	s.routes[key] = route{need, help, func(c *Call, request protocol.Request) (any, error) {
		var r R
		if err := request.Decode(key.op, &r); err != nil {
			return nil, err
		}
		return handle(c, r)
	}}
}

// OnAction routes an action, whose result is sent as JSON. Like the other
// routes, it must be added before the service is served.
func (s *Service) OnAction[R, Result any](op string, need Need, help string, handle func(*Call, R) (Result, error)) {
	s.addRoute(routeKey{doAction, op}, need, help, func(c *Call, r R) (any, error) { return handle(c, r) })
}

// onInfo routes GetFlightInfo and GetSchema.
func (s *Service) onInfo[R any](op string, handle func(*Call, R) (*readPlan, error)) {
	s.addRoute(routeKey{getFlightInfo, op}, Reads, "", func(c *Call, r R) (any, error) { return handle(c, r) })
}

// onGet routes a ticket. The handler calls Start, then Send.
func (s *Service) onGet[R any](op string, handle func(*Call, R) error) {
	s.addRoute(routeKey{doGet, op}, Reads, "", func(c *Call, r R) (any, error) { return nil, handle(c, r) })
}

// onPut routes a DoPut, whose result is sent as JSON.
func (s *Service) onPut[R any](op string, handle func(*Call, R) (protocol.PutResult, error)) {
	s.addRoute(routeKey{doPut, op}, Writes, "", func(c *Call, r R) (any, error) { return handle(c, r) })
}

// OnExchange routes a DoExchange. The handler calls Start before it waits for
// input.
func (s *Service) OnExchange[R any](op string, need Need, handle func(*Call, R) error) {
	s.addRoute(routeKey{doExchange, op}, need, "", func(c *Call, r R) (any, error) { return nil, handle(c, r) })
}

// Knows reports whether any method routes op.
func (s *Service) Knows(op string) bool {
	for key := range s.routes {
		if key.op == op {
			return true
		}
	}
	return false
}

func (s *Service) unknownOp(key routeKey) error {
	var ops, methods []string
	for known := range s.routes {
		if known.method == key.method {
			ops = append(ops, known.op)
		} else if known.op == key.op {
			methods = append(methods, string(known.method))
		}
	}
	slices.Sort(ops)
	slices.Sort(methods)
	if len(methods) > 0 {
		return fault.Invalid.Errorf("op %q goes with %s, not %s", key.op, strings.Join(methods, " or "), key.method)
	}
	return fault.Invalid.Errorf("unknown op %.64q; %s takes %s", key.op, key.method, strings.Join(ops, ", "))
}
