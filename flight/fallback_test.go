package flight_test

import (
	"context"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	arrowflight "github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/flight/flightsql"
	flightgen "github.com/apache/arrow/go/v15/arrow/flight/gen/flight"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/flightd/flightd/flight"
	privategen "github.com/flightd/flightd/internal/gen/flight"
)

// sqlServer answers a statement with the length of its text.
type sqlServer struct{ flightsql.BaseServer }

func (*sqlServer) GetFlightInfoStatement(_ context.Context, query flightsql.StatementQuery, _ *arrowflight.FlightDescriptor) (*arrowflight.FlightInfo, error) {
	ticket, err := flightsql.CreateStatementQueryTicket([]byte(query.GetQuery()))
	return &arrowflight.FlightInfo{Endpoint: []*arrowflight.FlightEndpoint{{Ticket: &arrowflight.Ticket{Ticket: ticket}}}}, err
}

func (*sqlServer) DoGetStatement(_ context.Context, ticket flightsql.StatementQueryTicket) (*arrow.Schema, <-chan arrowflight.StreamChunk, error) {
	record := recordOf("n", int64s(int64(len(ticket.GetStatementHandle()))))
	chunks := make(chan arrowflight.StreamChunk, 1)
	chunks <- arrowflight.StreamChunk{Data: record}
	close(chunks)
	return record.Schema(), chunks, nil
}

func (*sqlServer) DoPutCommandStatementUpdate(_ context.Context, update flightsql.StatementUpdate) (int64, error) {
	return int64(len(update.GetQuery())), nil
}

// examples/arrow18host does the same with v18, which cannot be linked into this test.
func TestFlightSQLAsFallback(t *testing.T) {
	s := serve(t, flight.Config{Fallback: func(r grpc.ServiceRegistrar) {
		flightgen.RegisterFlightServiceServer(r, flightsql.NewFlightServer(&sqlServer{}))
	}}, nil)
	s.threeJobs(t)
	sql := flightsql.Client{Client: s.Client, Alloc: memory.DefaultAllocator}

	info := must(sql.Execute(s.ctx, "SELECT 1"))
	assertRows(t, must(collect(must(sql.DoGet(s.ctx, info.Endpoint[0].Ticket)))), []arrow.Record{recordOf("n", int64s(8))})
	if rowCount := must(sql.ExecuteUpdate(s.ctx, "DELETE FROM t")); rowCount != 13 {
		t.Errorf("ExecuteUpdate returned %d, expected 13", rowCount)
	}
	assertCode(t, failure(sql.GetCatalogs(s.ctx)), codes.Unimplemented)
}

func TestPrivateMessagesHaveArrowsFields(t *testing.T) {
	messages := privategen.File_flightd_messages_proto.Messages()
	for i := range messages.Len() {
		name := messages.Get(i).Name()
		actual := protodesc.ToDescriptorProto(messages.Get(i)).Field
		expected := protodesc.ToDescriptorProto(flightgen.File_Flight_proto.Messages().ByName(name)).Field
		if len(actual) != len(expected) {
			t.Fatalf("%s has the fields %v, expected %v", name, actual, expected)
		}
		for j := range actual {
			actual[j].TypeName, expected[j].TypeName = nil, nil // these include the proto package
			if actual[j].String() != expected[j].String() {
				t.Errorf("%s has the field %v, expected %v", name, actual[j], expected[j])
			}
		}
	}
}
