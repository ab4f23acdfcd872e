package flight_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	arrowflight "github.com/apache/arrow/go/v15/arrow/flight"
	flightgen "github.com/apache/arrow/go/v15/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/transform"
)

type handlers map[string]func(context.Context, *flight.Exchange) error

func serve(t *testing.T, config flight.Config, exchanges handlers) stock {
	service := must(flight.Open(t.TempDir(), config))
	for op, handle := range exchanges {
		check(service.HandleExchange(op, handle))
	}
	return mount(t, service, grpc.NewServer(service.ServerOptions()...), flight.Listener(must(net.Listen("tcp", "127.0.0.1:0"))))
}

func mount(t *testing.T, service *flight.Service, server *grpc.Server, listener net.Listener) stock {
	service.Register(server)
	go func() { _ = server.Serve(listener) }()
	c := must(arrowflight.NewClientWithMiddleware(listener.Addr().String(), nil, nil, plainText))
	t.Cleanup(func() {
		server.Stop()
		check(errors.Join(c.Close(), service.Close()))
	})
	return stock{c, t.Context()}
}

func failure[T any](_ T, err error) error { return err }

func assertCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestOurOptionsAndListenerAreOptional(t *testing.T) {
	for name, with := range map[string]struct{ options, listener bool }{
		"both": {true, true}, "options": {true, false}, "listener": {false, true}, "neither": {},
	} {
		t.Run(name, func(t *testing.T) {
			service, listener := must(flight.Open(t.TempDir(), flight.Config{})), must(net.Listen("tcp", "127.0.0.1:0"))
			var options []grpc.ServerOption
			if with.options {
				options = service.ServerOptions()
			}
			if with.listener {
				listener = flight.Listener(listener)
			}
			mount(t, service, grpc.NewServer(options...), listener).threeJobs(t)
		})
	}
}

// host is a Flight service that signs its answers, and echoes its input.
type host struct{ arrowflight.BaseFlightServer }

func registerHost(r grpc.ServiceRegistrar) { flightgen.RegisterFlightServiceServer(r, &host{}) }

var signature = []byte("host")

func (*host) DoAction(_ *arrowflight.Action, stream arrowflight.FlightService_DoActionServer) error {
	return stream.Send(&arrowflight.Result{Body: signature})
}

func (*host) ListActions(_ *arrowflight.Empty, stream arrowflight.FlightService_ListActionsServer) error {
	return stream.Send(&arrowflight.ActionType{Type: "host"})
}

func (*host) GetFlightInfo(context.Context, *arrowflight.FlightDescriptor) (*arrowflight.FlightInfo, error) {
	return &arrowflight.FlightInfo{AppMetadata: signature}, nil
}

func (*host) DoGet(_ *arrowflight.Ticket, stream arrowflight.FlightService_DoGetServer) error {
	return stream.Send(&arrowflight.FlightData{AppMetadata: signature})
}

func (*host) DoPut(stream arrowflight.FlightService_DoPutServer) error {
	records, err := readAll(stream)
	if err != nil {
		return err
	}
	return stream.Send(&arrowflight.PutResult{AppMetadata: []byte("host " + records[0].Column(0).String())})
}

func (*host) DoExchange(stream arrowflight.FlightService_DoExchangeServer) error {
	for {
		data, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := stream.Send(data); err != nil {
			return err
		}
	}
}

func path(names ...string) *arrowflight.FlightDescriptor {
	return &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorPATH, Path: names}
}

func TestTheFallbackGetsWhatIsNotOurs(t *testing.T) {
	s := serve(t, flight.Config{Fallback: registerHost}, nil)
	s.threeJobs(t)
	record := recordOf("n", int64s(1, 2))

	for _, d := range []*arrowflight.FlightDescriptor{command("\xffnot JSON"), command(`{"op": "theirs"}`), path("theirs"), path("t", "u")} {
		if info := must(s.GetFlightInfo(s.ctx, d)); !bytes.Equal(info.AppMetadata, signature) {
			t.Errorf("GetFlightInfo of %v gave %v", d, info)
		}
		if result := must(s.put(d, record)); result != "host [1 2]" {
			t.Errorf("DoPut of %v gave %s", d, result)
		}
	}
	assertRows(t, must(s.exchange("SELECT 1", record, record)), []arrow.Record{record, record})
	if result := must(s.act("theirs", "not JSON")); result != "host" {
		t.Errorf("DoAction gave %s", result)
	}
	if data := must(must(s.DoGet(s.ctx, &arrowflight.Ticket{Ticket: []byte{7}})).Recv()); !bytes.Equal(data.AppMetadata, signature) {
		t.Errorf("DoGet gave %v", data)
	}

	must(s.put(path("t"), record))
	if rows := must(s.GetFlightInfo(s.ctx, path("t"))).TotalRecords; rows != 5 {
		t.Errorf("our own path has %d rows", rows)
	}
	assertCode(t, failure(s.GetFlightInfo(s.ctx, command(`{"op": "table.scan", "name": "theirs"}`))), codes.NotFound)
	assertCode(t, failure(s.act("drop", "not JSON")), codes.InvalidArgument)

	actions := receiveAll(must(s.ListActions(s.ctx, &arrowflight.Empty{})).Recv)
	if len(actions) < 2 || actions[len(actions)-1].Type != "host" {
		t.Errorf("the actions are %v", actions)
	}
	// The host has no ListFlights.
	if flights := receiveAll(must(s.ListFlights(s.ctx, &arrowflight.Criteria{})).Recv); len(flights) != 4 {
		t.Errorf("the flights are %v", flights)
	}
}

func receiveAll[T any](recv func() (T, error)) (all []T) {
	for message, err := recv(); !errors.Is(err, io.EOF); message, err = recv() {
		all = append(all, must(message, err))
	}
	return all
}

// reverse keeps all its input before it answers.
func reverse(_ context.Context, x *flight.Exchange) error {
	if err := errors.Join(x.Decode(&struct{}{}), x.Start(recordOf("n", int64s()).Schema())); err != nil {
		return err
	}
	for _, record := range slices.Backward(receiveAll(x.Recv)) {
		if err := x.Send(record); err != nil {
			return err
		}
	}
	return nil
}

func TestAnExchangeMayKeepItsInput(t *testing.T) {
	s := serve(t, flight.Config{}, handlers{"reverse": reverse})
	var records []arrow.Record
	for n := range int64(40) {
		records = append(records, recordOf("n", int64s(slices.Repeat([]int64{n}, 1<<(n%16))...)))
	}
	got := must(s.exchange(`{"op": "reverse"}`, records...))
	slices.Reverse(records)
	assertRows(t, got, records)
	assertCode(t, failure(s.exchange(`{"op": "reverse", "unknown": 1}`)), codes.InvalidArgument)
	assertCode(t, failure(s.exchange(`{"op": "reverse"}`, recordOf("n", oneList(1)))), codes.InvalidArgument)
}

func TestAFaultInAHostsCodeFailsThatCallAlone(t *testing.T) {
	file := must(os.Create(filepath.Join(t.TempDir(), "log"))) // the server's goroutines write it
	t.Cleanup(func() { check(file.Close()) })
	config := flight.Config{
		Logger: slog.New(slog.NewTextHandler(file, nil)),
		Funcs:  []transform.Func{transform.NewFunc("broken", func(_, _, _ []float64) { panic("in a function") })},
	}
	s := serve(t, config, handlers{
		"reverse": reverse,
		"panic":   func(context.Context, *flight.Exchange) error { panic("in an exchange") },
		"early":   func(_ context.Context, x *flight.Exchange) error { return x.Send(recordOf("n", int64s(1))) },
		"missing": func(context.Context, *flight.Exchange) error { return status.Error(codes.NotFound, "no") },
	})
	s.threeJobs(t)
	bystander := must(s.DoExchange(s.ctx))
	check(bystander.Send(&arrowflight.FlightData{FlightDescriptor: command(`{"op": "reverse"}`)}))

	assertCode(t, failure(s.exchange(`{"op": "panic"}`)), codes.Internal)
	assertCode(t, failure(s.exchange(`{"op": "early"}`)), codes.Internal)
	assertCode(t, failure(s.exchange(`{"op": "missing"}`)), codes.NotFound)
	join := `{"op": "array.join", "left": {"name": "u"}, "right": {"name": "v"}, "out": {"name": "w"}, "fn": `
	assertCode(t, failure(s.exchange(join+`"broken"}`)), codes.Internal)
	assertCode(t, failure(s.act("describe", `{"name": "w"}`)), codes.NotFound)
	must(s.exchange(join + `"add"}`))

	records := []arrow.Record{recordOf("n", int64s(1))}
	write(bystander, nil, records)
	assertRows(t, must(readAll(bystander)), records)
	log := string(must(os.ReadFile(file.Name())))
	for _, want := range []string{"in a function", "in an exchange", "service_test.go"} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q:\n%s", want, log)
		}
	}
}

func TestCredentialsGuardExchangesButNotTheFallback(t *testing.T) {
	stranger := serve(t, flight.Config{Credentials: "read:token write:ann:password", Fallback: registerHost}, handlers{
		"reverse": reverse,
		"write":   func(ctx context.Context, x *flight.Exchange) error { return errors.Join(x.MayWrite(), reverse(ctx, x)) },
	})
	reader := stock{stranger.Client, metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer token")}
	writer := stock{stranger.Client, must(stranger.AuthenticateBasicToken(t.Context(), "ann", "password"))}
	writer.threeJobs(t)

	assertCode(t, failure(stranger.exchange(`{"op": "reverse"}`)), codes.Unauthenticated)
	assertCode(t, failure(stranger.GetFlightInfo(stranger.ctx, path("t"))), codes.Unauthenticated)
	assertCode(t, failure(stranger.act("theirs", "")), codes.OK)
	assertCode(t, failure(reader.exchange(`{"op": "reverse"}`)), codes.OK)
	assertCode(t, failure(reader.exchange(`{"op": "write"}`)), codes.PermissionDenied)
	assertCode(t, failure(writer.exchange(`{"op": "write"}`)), codes.OK)
}

func TestMistakesInSettingUp(t *testing.T) {
	dir, own := t.TempDir(), func(name string) transform.Func { return transform.NewFunc(name, func(_, _, _ []int8) {}) }
	for want, config := range map[string]flight.Config{
		`"add"`:       {Funcs: []transform.Func{own("add")}},
		`"twice"`:     {Funcs: []transform.Func{own("twice"), own("twice")}},
		"credentials": {Credentials: "token"},
		"Fallback":    {Fallback: func(grpc.ServiceRegistrar) {}},
		"negative":    {Limits: flight.Limits{Calls: -1}},
	} {
		if _, err := flight.Open(dir, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	service := must(flight.Open(dir, flight.Config{}))
	if _, err := flight.Open(dir, flight.Config{}); err == nil {
		t.Error("a directory was opened twice")
	}
	check(service.HandleExchange("own", reverse))
	for _, op := range []string{"", "own", "hll.add", "describe"} {
		if service.HandleExchange(op, reverse) == nil {
			t.Errorf("op %q was accepted", op)
		}
	}
	check(errors.Join(service.Close(), service.Close()))
	check(must(flight.Open(dir, flight.Config{})).Close())
}

func TestCloseEndsCallsAndRefusesMore(t *testing.T) {
	service := must(flight.Open(t.TempDir(), flight.Config{}))
	s := mount(t, service, grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0")))
	must(s.act("hll.create", `{"name": "s"}`))
	lookup := must(s.DoExchange(s.ctx))
	check(lookup.Send(&arrowflight.FlightData{FlightDescriptor: command(`{"op": "hll.get", "name": "s"}`)}))
	must(lookup.Recv())

	check(service.Close())
	assertCode(t, failure(lookup.Recv()), codes.Unavailable)
	assertCode(t, failure(s.act("list", "{}")), codes.Unavailable)
}
