// Command arrow18 does flightd's three jobs with Arrow Go's stock Flight client,
// left at its defaults, and exits with an error if an answer is wrong. It is a
// module of its own because v18's Flight package cannot be linked beside v15's.
//
//	arrow18 HOST:PORT USER PASSWORD
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

type session struct {
	flight.Client
	ctx context.Context
}

func main() {
	log.SetFlags(log.Lshortfile)
	c := must(flight.NewClientWithMiddleware(os.Args[1], nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials())))
	_, err := c.AuthenticateBasicToken(context.Background(), os.Args[2], "wrong")
	want(status.Code(err) == codes.Unauthenticated, "a wrong password gave", err)
	s := session{c, must(c.AuthenticateBasicToken(context.Background(), os.Args[2], os.Args[3]))}
	s.types()
	s.largeBatch()
	s.sketches()
	s.arrays()
	fmt.Println("ok")
}

func (s session) types() {
	table := batch(`[
		{"list": [1, null, 3], "view": "longer than twelve bytes", "decimal": "1.25", "dictionary": "a"},
		{},
		{"list": [], "view": "short", "decimal": "-7.50", "dictionary": "b"}]`,
		field("list", arrow.LargeListOf(arrow.PrimitiveTypes.Float32)),
		field("view", arrow.BinaryTypes.StringView),
		field("decimal", &arrow.Decimal32Type{Precision: 5, Scale: 2}),
		field("dictionary", &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}))
	s.put(`{"op": "table.put", "name": "types", "mode": "create"}`, table)
	for _, compression := range []string{"", `, "compression": "zstd"`, `, "compression": "lz4"`} {
		got := s.get(`{"op": "table.scan", "name": "types", "start": 1` + compression + `}`)
		want(len(got) == 1 && array.RecordEqual(got[0], table.NewSlice(1, 3)), "a scan gave", got)
	}
	got := s.exchange(`{"op": "table.take", "name": "types"}`, batch(`[{"row": 0}]`, field("row", int64s)))
	want(len(got) == 1 && array.RecordEqual(got[0], table.NewSlice(0, 1)), "a take gave", got)

	_, err := s.GetFlightInfo(s.ctx, command(`{"op": "table.scan", "name": "missing"}`))
	want(status.Code(err) == codes.NotFound, "a missing table gave", err)
}

// largeBatch is five times what this client accepts in one message.
func (s session) largeBatch() {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{field("n", int64s)}, nil))
	for n := range int64(20 << 20 / 8) {
		b.Field(0).(*array.Int64Builder).Append(n)
	}
	table := b.NewRecordBatch()
	s.put(`{"op": "table.put", "name": "large", "mode": "create"}`, table)
	var got []int64
	for _, part := range s.get(`{"op": "table.scan", "name": "large", "splits": 3}`) {
		got = append(got, part.Column(0).(*array.Int64).Int64Values()...)
	}
	want(slices.Equal(got, table.Column(0).(*array.Int64).Int64Values()), "a large scan gave other rows:", len(got))
}

func (s session) sketches() {
	s.act("hll.create", `{"name": "users"}`)
	s.exchange(`{"op": "hll.add", "name": "users"}`,
		batch(`[{"key": 7, "item": ["ann", "bob", "ann"]}]`, field("key", int64s), field("item", arrow.ListOf(arrow.BinaryTypes.String))))
	got := s.exchange(`{"op": "hll.get", "name": "users"}`, batch(`[{"key": 8}, {"key": 7}]`, field("key", int64s)))
	estimates := got[0].Column(1).(*array.Float64)
	want(estimates.IsNull(0) && math.Round(estimates.Value(1)) == 2, "a lookup gave", estimates)
}

func (s session) arrays() {
	s.act("array.create", `{"name": "a", "dtype": "int64", "shape": [4], "chunks": [3]}`)
	list := arrow.ListOf(int64s)
	s.put(`{"op": "array.write", "name": "a"}`,
		batch(`[{"start": [0], "shape": [4], "values": [1, 2, 3, 4]}]`, field("start", list), field("shape", list), field("values", list)))
	got := s.exchange(`{"op": "array.join", "fn": "multiply", "shape": [3], "left": {"name": "a"}, "right": {"name": "a", "start": [1]}}`)
	values := got[0].Column(got[0].Schema().FieldIndices("values")[0])
	want(values.String() == "[[2 6 12]]", "a join gave", values)
}

func (s session) act(op, body string) {
	must(must(s.DoAction(s.ctx, &flight.Action{Type: op, Body: []byte(body)})).Recv())
}

func (s session) put(request string, b arrow.RecordBatch) {
	stream := must(s.DoPut(s.ctx))
	w := flight.NewRecordWriter(stream, ipc.WithSchema(b.Schema()))
	w.SetFlightDescriptor(command(request))
	check(errors.Join(w.Write(b), w.Close(), stream.CloseSend()))
	result := string(must(stream.Recv()).AppMetadata)
	want(strings.Contains(result, fmt.Sprintf(`"rows":%d,`, b.NumRows())), "a put gave", result)
}

func (s session) get(request string) (batches []arrow.RecordBatch) {
	for _, endpoint := range must(s.GetFlightInfo(s.ctx, command(request))).Endpoint {
		batches = append(batches, readAll(must(s.DoGet(s.ctx, endpoint.Ticket)))...)
	}
	return batches
}

func (s session) exchange(request string, input ...arrow.RecordBatch) []arrow.RecordBatch {
	stream := must(s.DoExchange(s.ctx))
	check(stream.Send(&flight.FlightData{FlightDescriptor: command(request)}))
	for _, b := range input {
		check(flight.NewRecordWriter(stream, ipc.WithSchema(b.Schema())).Write(b))
	}
	check(stream.CloseSend())
	return readAll(stream)
}

func readAll(stream flight.DataStreamReader) (batches []arrow.RecordBatch) {
	r := must(flight.NewRecordReader(stream))
	for {
		b, err := r.Read()
		if errors.Is(err, io.EOF) {
			return batches
		}
		must(b, err).Retain()
		batches = append(batches, b)
	}
}

var int64s = arrow.PrimitiveTypes.Int64

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func batch(json string, fields ...arrow.Field) arrow.RecordBatch {
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(json))
	return must(b, err)
}

func command(request string) *flight.FlightDescriptor {
	return &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: []byte(request)}
}

func want(ok bool, complaint ...any) {
	if !ok {
		log.Panicln(complaint...)
	}
}

func check(err error) { want(err == nil, err) }

func must[T any](value T, err error) T {
	check(err)
	return value
}
