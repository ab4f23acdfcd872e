package flight_test

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	arrowflight "github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/flight/flightsql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/flightd/flightd/flight"
)

func (s stock) do(op, body string, reply any) error {
	stream := must(s.DoAction(s.ctx, &arrowflight.Action{Type: op, Body: []byte(body)}))
	result, err := stream.Recv()
	if err != nil {
		return err
	}
	return json.Unmarshal(result.Body, reply)
}

func TestExchangesThatSendNothingCountAndEnd(t *testing.T) {
	s := serve(t, flight.Config{Limits: flight.Limits{Calls: 1, Stall: time.Second}}, nil)
	silent := []arrowflight.FlightService_DoExchangeClient{must(s.DoExchange(s.ctx)), must(s.DoExchange(s.ctx))}
	var reasons string
	for _, stream := range silent {
		err := failure(stream.Recv())
		assertCode(t, err, codes.Unavailable)
		reasons += err.Error()
	}
	if !strings.Contains(reasons, "calls in progress") || !strings.Contains(reasons, "neither sent nor read") {
		t.Error(reasons)
	}
}

// healthOnly is like vtprotobuf's codec, which knows only its program's messages.
type healthOnly struct{}

func (healthOnly) Name() string { return "proto" }

func (healthOnly) Marshal(v any) ([]byte, error) {
	if !strings.Contains(fmt.Sprintf("%T", v), "health") {
		return nil, fmt.Errorf("%T has no helpers", v)
	}
	return proto.Marshal(v.(proto.Message))
}

func (healthOnly) Unmarshal(data []byte, v any) error {
	return proto.Unmarshal(data, v.(proto.Message))
}

func TestAHostMayRegisterItsOwnCodec(t *testing.T) {
	service, listener := must(flight.Open(t.TempDir(), flight.Config{})), must(net.Listen("tcp", "127.0.0.1:0"))
	usual := encoding.GetCodecV2("proto")
	encoding.RegisterCodec(healthOnly{})
	options := service.ServerOptions()
	encoding.RegisterCodecV2(usual)
	server := grpc.NewServer(options...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	mount(t, service, server, flight.Listener(listener)).threeJobs(t)

	conn := must(grpc.NewClient(listener.Addr().String(), plainText))
	defer conn.Close()
	if reply := must(grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})); reply.Status != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Error(reply)
	}
}

func TestAPlanFitsInADefaultReply(t *testing.T) {
	s := serve(t, flight.Config{}, nil)
	column := strings.Repeat("c", 5000)
	must(s.put(path("t"), recordOf(column, int64s(make([]int64, 3000)...))))
	info := must(s.GetFlightInfo(s.ctx, command(`{"op": "table.scan", "name": "t", "splits": 2500, "columns": ["`+column+`"]}`)))
	var last struct{ Stop int }
	check(json.Unmarshal(info.Endpoint[len(info.Endpoint)-1].AppMetadata, &last))
	if len(info.Endpoint) < 500 || last.Stop != 3000 {
		t.Errorf("%d endpoints, which end at row %d", len(info.Endpoint), last.Stop)
	}
}

func TestAListingComesInPagesThatFitADefaultReply(t *testing.T) {
	s := serve(t, flight.Config{}, nil)
	for name := range 5 {
		check(s.do("array.create", fmt.Sprintf(`{"name": "%d", "dtype": "int8", "shape": [1], "chunks": [1], "attrs": {"a": %q}}`,
			name, strings.Repeat("x", 900_000)), new(any)))
	}
	names := ""
	for after, more := "", true; more; {
		var page struct {
			Datasets []struct{ Name string }
			Next     string
		}
		check(s.do("list", fmt.Sprintf(`{"after": %q}`, after), &page))
		for _, d := range page.Datasets {
			names += d.Name
		}
		after, more = page.Next, page.Next != ""
	}
	if names != "01234" {
		t.Errorf("the pages listed %q", names)
	}
}

func TestListingPinsNothing(t *testing.T) {
	s := serve(t, flight.Config{}, nil)
	must(s.put(path("t"), recordOf("n", int64s(1))))
	check(s.do("hll.create", `{"name": "s"}`, new(any)))
	listing := must(s.ListFlights(s.ctx, &arrowflight.Criteria{}))
	for _, name := range []string{"s", "t"} {
		ticket := must(listing.Recv()).Endpoint[0].Ticket
		check(s.do("drop", fmt.Sprintf(`{"name": %q}`, name), new(any)))
		if strings.Contains(string(ticket.Ticket), `"view"`) {
			t.Errorf("the ticket %s holds a view", ticket.Ticket)
		}
	}
}

func TestFlightsOwnCalls(t *testing.T) {
	s := serve(t, flight.Config{}, nil)
	must(s.put(path("t"), recordOf("n", int64s(1, 2))))
	poll := must(s.PollFlightInfo(s.ctx, path("t")))
	if poll.FlightDescriptor != nil || poll.GetProgress() != 1 || poll.Info.TotalRecords != 2 {
		t.Errorf("the poll gave %v", poll)
	}
	if result, err := s.CancelFlightInfo(s.ctx, &arrowflight.CancelFlightInfoRequest{Info: poll.Info}); result.Status != arrowflight.CancelStatusNotCancellable {
		t.Errorf("the cancel gave %v, %v", result.Status, err)
	}

	old := poll.Info.Endpoint[0]
	renewed := must(s.RenewFlightEndpoint(s.ctx, &arrowflight.RenewFlightEndpointRequest{Endpoint: old}))
	check(s.do("drop", `{"name": "t"}`, new(any)))
	records := must(readAll(must(s.DoGet(s.ctx, renewed.Ticket))))
	if !renewed.ExpirationTime.AsTime().After(old.ExpirationTime.AsTime()) || records[0].NumRows() != 2 {
		t.Errorf("%v was renewed as %v", old, renewed)
	}
	assertCode(t, failure(s.RenewFlightEndpoint(s.ctx, &arrowflight.RenewFlightEndpointRequest{})), codes.NotFound)

	sql := flightsql.Client{Client: s.Client}
	for _, err := range []error{failure(sql.Execute(s.ctx, "SELECT 1")), failure(sql.Prepare(s.ctx, "SELECT 1")), failure(sql.GetCatalogs(s.ctx))} {
		if !strings.Contains(fmt.Sprint(err), "DuckDB or Spark") {
			t.Errorf("a Flight SQL client was told: %v", err)
		}
	}
}
