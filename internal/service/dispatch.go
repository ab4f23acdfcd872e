package service

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// dispatch is a request on its way to a route.
type dispatch struct {
	route
	request protocol.Request
	// err says why there is no route. The fallback may have one.
	err error
}

// find looks up the route of a request in JSON.
func (c *Call) find(command []byte) dispatch {
	if bytes.Contains(command, []byte(flightSQLTypes)) && !jsontext.Value(command).IsValid() {
		return dispatch{err: errFlightSQL}
	}
	request, err := protocol.Parse(command)
	var op string
	if err == nil {
		err = request.Take("op", &op)
	}
	if err != nil {
		return dispatch{err: err}
	}
	return c.findOp(op, request)
}

func (c *Call) findOp(op string, request protocol.Request) dispatch {
	key := routeKey{c.method, op}
	r, ok := c.service.routes[key]
	if !ok {
		return dispatch{err: c.service.unknownOp(key)}
	}
	c.op = op
	return dispatch{route: r, request: request}
}

// findAction looks up the route of an action. One that is known is never the fallback's.
func (c *Call) findAction(action *flight.Action) dispatch {
	if d, standard := c.findStandardAction(action); standard {
		return d
	}
	d := c.findOp(action.Type, nil)
	switch {
	case d.err == nil:
		var err error
		if d.request, err = protocol.Parse(action.Body); err != nil {
			d.handle = func(*Call, protocol.Request) (any, error) { return nil, err }
		}
	case bytes.Contains(action.Body, []byte(flightSQLTypes)):
		d.err = errFlightSQL
	}
	return d
}

// findDescriptor looks up the route of a descriptor. A PATH stands for the
// request that reads the dataset, or appends to it.
func (c *Call) findDescriptor(d *flight.FlightDescriptor) dispatch {
	if d.GetType() == flight.DescriptorCMD {
		return c.find(d.Cmd)
	}
	if d.GetType() != flight.DescriptorPATH || len(d.Path) != 1 || c.method == doExchange {
		return dispatch{err: fault.Invalid.Errorf("%s needs a descriptor: a JSON command, or, to read or append, a path of one name", c.method)}
	}
	name := d.Path[0]
	// Beside a host's own service, a path is ours only if the dataset is.
	if c.service.config.Fallback != nil {
		if has, err := c.service.engine.Store.Has(c.ctx, name); !has && (err == nil || errors.Is(err, fault.Invalid)) {
			return dispatch{err: store.Missing(name)}
		}
	}
	if c.method == getFlightInfo {
		return dispatch{need: Reads, handle: func(c *Call, r protocol.Request) (any, error) { return c.planPath(name, r) }, request: protocol.Request{}}
	}
	command, err := protocol.Marshal("table.put", map[string]string{"name": name, "mode": "append"})
	if err != nil {
		return dispatch{err: err}
	}
	return c.find(command)
}

// foreign reports whether a request is for the fallback.
func (s *Service) foreign(d dispatch) bool { return d.err != nil && s.config.Fallback != nil }

// run serves a request, and passes its result to finish.
func (c *Call) run(d dispatch, finish func(result any) error) error {
	return c.service.serve(c, d.need, func() error {
		if d.err != nil {
			return d.err
		}
		if err := cmp.Or(c.authorizeName(d), c.takeCommonFields(d.request)); err != nil {
			return err
		}
		result, err := d.handle(c, d.request)
		if err != nil || finish == nil {
			return err
		}
		return finish(result)
	})
}

// common holds the fields that the service, not a handler, acts on.
type common struct {
	Compression string    `json:"compression,omitempty"`
	Expires     time.Time `json:"expires,omitzero"`
}

func (c *Call) takeCommonFields(request protocol.Request) error {
	if c.method == doAction || c.method == doPut {
		return nil
	}
	var expires time.Time
	if c.method == doGet {
		if err := request.Take("expires", &expires); err != nil {
			return err
		}
	}
	if !expires.IsZero() && time.Now().After(expires) {
		return fault.NotFound.Errorf("the ticket for dataset %.300s expired at %s; get a new one with GetFlightInfo", request["name"], expires.Format(time.RFC3339))
	}
	if c.op == "array.rechunk" { // whose compression is that of the stored chunks
		return nil
	}
	if err := request.Take("compression", &c.compressionName); err != nil {
		return err
	}
	var known bool
	if c.compression, known = compressions[c.compressionName]; !known {
		return fault.Invalid.Errorf(`compression is %.64q, and must be "zstd" or "lz4"`, c.compressionName)
	}
	return nil
}

var compressions = map[string]arrowipc.Compression{"": arrowipc.Uncompressed, "zstd": arrowipc.Zstd, "lz4": arrowipc.LZ4}
