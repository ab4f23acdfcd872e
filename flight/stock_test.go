package flight_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	arrowflight "github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/flight"
)

// stock is Arrow Go's own client, left at its defaults.
type stock struct {
	arrowflight.Client
	ctx context.Context
}

func command(request string) *arrowflight.FlightDescriptor {
	return &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: []byte(request)}
}

func (s stock) act(op, body string) (string, error) {
	result, err := must(s.DoAction(s.ctx, &arrowflight.Action{Type: op, Body: []byte(body)})).Recv()
	return string(result.GetBody()), err
}

func (s stock) put(descriptor *arrowflight.FlightDescriptor, records ...arrow.Record) (string, error) {
	stream := must(s.DoPut(s.ctx))
	write(stream, descriptor, records)
	result, err := stream.Recv()
	return string(result.GetAppMetadata()), err
}

func (s stock) get(request string) (records []arrow.Record) {
	for _, endpoint := range must(s.GetFlightInfo(s.ctx, command(request))).Endpoint {
		records = append(records, must(readAll(must(s.DoGet(s.ctx, endpoint.Ticket))))...)
	}
	return records
}

func (s stock) exchange(request string, records ...arrow.Record) ([]arrow.Record, error) {
	stream := must(s.DoExchange(s.ctx))
	write(stream, command(request), records)
	return readAll(stream)
}

// write leaves errors to Recv, which has their reason.
func write(stream interface {
	arrowflight.DataStreamWriter
	CloseSend() error
}, descriptor *arrowflight.FlightDescriptor, records []arrow.Record) {
	if len(records) == 0 {
		_ = stream.Send(&arrowflight.FlightData{FlightDescriptor: descriptor})
	} else {
		w := arrowflight.NewRecordWriter(stream, ipc.WithSchema(records[0].Schema()))
		w.SetFlightDescriptor(descriptor)
		for _, record := range records {
			_ = w.Write(record)
		}
		if bytes.Contains(descriptor.GetCmd(), []byte(`"overwrite"`)) {
			_ = stream.Send(&arrowflight.FlightData{AppMetadata: []byte("commit")})
		}
	}
	_ = stream.CloseSend()
}

func readAll(stream arrowflight.DataStreamReader) ([]arrow.Record, error) {
	r, err := arrowflight.NewRecordReader(stream)
	if err != nil {
		return nil, err
	}
	return collect(r)
}

func collect(r interface{ Read() (arrow.Record, error) }) (records []arrow.Record, err error) {
	for {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		record.Retain()
		records = append(records, record)
	}
}

func recordOf(names string, columns ...arrow.Array) arrow.Record {
	var fields []arrow.Field
	for i, name := range strings.Fields(names) {
		fields = append(fields, arrow.Field{Name: name, Type: columns[i].DataType(), Nullable: true})
	}
	return array.NewRecord(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}

func int64s(values ...int64) arrow.Array {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.AppendValues(values, nil)
	return b.NewArray()
}

func oneList(values ...int64) arrow.Array {
	b := array.NewListBuilder(memory.DefaultAllocator, arrow.PrimitiveTypes.Int64)
	b.Append(true)
	b.ValueBuilder().(*array.Int64Builder).AppendValues(values, nil)
	return b.NewArray()
}

func column(r arrow.Record, name string) arrow.Array {
	return r.Column(r.Schema().FieldIndices(name)[0])
}

func assertRows(t *testing.T, got, want []arrow.Record) {
	t.Helper()
	if len(got) == 0 || !array.TableEqual(array.NewTableFromRecords(got[0].Schema(), got), array.NewTableFromRecords(want[0].Schema(), want)) {
		t.Errorf("got %.300s\nwant %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s stock) tables(t *testing.T, records []arrow.Record) {
	must(s.put(command(`{"op": "table.put", "name": "t", "mode": "overwrite"}`), records...))
	assertRows(t, s.get(`{"op": "table.scan", "name": "t", "splits": 3}`), records)
	first := records[slices.IndexFunc(records, func(r arrow.Record) bool { return r.NumRows() > 0 })]
	taken := must(s.exchange(`{"op": "table.take", "name": "t"}`, recordOf("row", int64s(1, 0))))
	assertRows(t, taken, []arrow.Record{first.NewSlice(1, 2), first.NewSlice(0, 1)})
}

// sketches counts the distinct items of each key.
func (s stock) sketches(t *testing.T, keys, items []int64) {
	exact := map[int64]map[int64]bool{}
	for i, key := range keys {
		if exact[key] == nil {
			exact[key] = map[int64]bool{}
		}
		exact[key][items[i]] = true
	}
	must(s.act("hll.create", `{"name": "s"}`))
	must(s.exchange(`{"op": "hll.add", "name": "s"}`, recordOf("key item", int64s(keys...), int64s(items...))))
	row := 0
	for _, record := range must(s.exchange(`{"op": "hll.get", "name": "s"}`, recordOf("key", int64s(keys...)))) {
		for _, estimate := range column(record, "estimate").(*array.Float64).Float64Values() {
			if want := float64(len(exact[keys[row]])); math.Abs(estimate-want) > 0.05*want {
				t.Fatalf("key %d has %v items, and an estimate of %v", keys[row], want, estimate)
			}
			row++
		}
	}
	if row != len(keys) {
		t.Errorf("%d answers for %d keys", row, len(keys))
	}
}

// join multiplies two grids, one in bands of rows and one in bands of columns.
func (s stock) join(t *testing.T, height, width int64, u, v []int64) {
	for name, side := range map[string]struct {
		chunks [2]int64
		cells  []int64
	}{"u": {[2]int64{height/3 + 1, width}, u}, "v": {[2]int64{height, width/3 + 1}, v}} {
		must(s.act("array.create", string(must(json.Marshal(map[string]any{
			"name": name, "dtype": "int16", "shape": []int64{height, width}, "chunks": side.chunks,
		})))))
		piece := recordOf("start shape values", oneList(0, 0), oneList(height, width), oneList(side.cells...))
		must(s.put(command(`{"op": "array.write", "name": "`+name+`"}`), piece))
	}
	got, want := make([]int64, len(u)), make([]int64, len(u))
	for i := range want {
		want[i] = u[i] * v[i]
	}
	for _, pieces := range must(s.exchange(`{"op": "array.join", "fn": "multiply", "dtype": "int64", "left": {"name": "u"}, "right": {"name": "v"}}`)) {
		for row := range int(pieces.NumRows()) {
			list := func(name string) []int64 {
				lists := column(pieces, name).(*array.List)
				from, to := lists.ValueOffsets(row)
				return lists.ListValues().(*array.Int64).Int64Values()[from:to]
			}
			start, shape := list("start"), list("shape")
			for i, value := range list("values") {
				got[(start[0]+int64(i)/shape[1])*width+start[1]+int64(i)%shape[1]] = value
			}
		}
	}
	if !slices.Equal(got, want) {
		t.Error("the join differs from the products of the cells")
	}
}

func (s stock) threeJobs(t *testing.T) {
	s.tables(t, []arrow.Record{recordOf("n", int64s(7, 8, 9))})
	s.sketches(t, []int64{-1, 5, 5, 5}, []int64{1, 1, 2, 1})
	s.join(t, 2, 3, []int64{1, 2, 3, 4, 5, 6}, []int64{-1, 10, 100, 1000, 10000, 7})
}

func TestStockClientOnRealData(t *testing.T) {
	data := os.Getenv("FLIGHTD_TEST_DATA")
	if data == "" {
		t.Skip("FLIGHTD_TEST_DATA names no folder of public data; see docs/architecture.md")
	}
	read := func(path string) string { return string(must(os.ReadFile(filepath.Join(data, path)))) }
	s := serve(t, flight.Config{}, nil)

	for _, name := range []string{"nested", "nested_large_offsets", "primitive", "binary"} {
		file := read("arrow/cpp-21.0.0/generated_" + name + ".stream")
		s.tables(t, must(collect(must(ipc.NewReader(strings.NewReader(file))))))
	}

	var voters, candidates []int64
	for line := range strings.Lines(read("graphs/Wiki-Vote.txt")) {
		if !strings.HasPrefix(line, "#") {
			var voter, candidate int64
			must(fmt.Sscan(line, &voter, &candidate))
			voters, candidates = append(voters, voter), append(candidates, candidate)
		}
	}
	s.sketches(t, candidates, voters)

	const height, width = 2 * 3 * 241, 480
	wind := func(name string) (cells []int64) {
		file := read("grids/eraint_" + name + ".npy")
		for cell := range slices.Chunk([]byte(file[len(file)-2*height*width:]), 2) {
			cells = append(cells, int64(int16(binary.LittleEndian.Uint16(cell))))
		}
		return cells
	}
	s.join(t, height, width, wind("u"), wind("v"))
}
