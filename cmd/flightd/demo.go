package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/arrow/util"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

func init() { register(newDemo) }

func newDemo() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "See tables, sketches and arrays at work, with no set-up",
		Long: `Start a temporary server, do each of the three jobs over Flight on generated
data, check the answers, and remove everything again.`,
		GroupID: groupJobs,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withEmbedded(func(address string) error {
				// Without mapping, every byte crosses the socket as it would to another host.
				conn := connection{server: address, options: client.Options{NoMapping: true}}
				return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
					d := &demo{c: c, w: cmd.OutOrStdout(), random: rand.New(rand.NewPCG(1, 2))}
					d.say("A temporary flightd is serving Arrow Flight at %s.", address)
					for _, job := range []func(context.Context) error{d.tables, d.sketches, d.arrays} {
						if err := job(ctx); err != nil {
							return err
						}
					}
					d.say("\nNow with your own data:\n\n  flightd put NAME FILE --data ./data   # Parquet, CSV, JSON Lines, Arrow, edge lists, .npy\n  flightd head NAME --data ./data")
					return d.err
				})
			})
		},
	}
}

type demo struct {
	c      *client.Client
	random *rand.Rand
	w      io.Writer
	err    error // the first failure to write
}

func (d *demo) say(format string, args ...any) {
	if d.err == nil {
		_, d.err = fmt.Fprintf(d.w, format+"\n", args...)
	}
}

func (d *demo) show(g *grid) {
	d.say("\n   %s", strings.ReplaceAll(strings.TrimSuffix(g.render(d.w), "\n"), "\n", "\n   "))
}

func (d *demo) tables(ctx context.Context) error {
	const rows = 100_000
	d.say("\n1. Tables: variable-length rows, sent straight from mapped files\n")
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "features", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32)},
	}, nil)
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	pool := make([]float32, 4096)
	for i := range pool {
		pool[i] = float32(d.random.IntN(200)-100) / 100
	}
	lists := b.Field(1).(*array.ListBuilder)
	lists.ValueBuilder().Reserve(rows * 82)
	for id := range int64(rows) {
		b.Field(0).(*array.Int64Builder).Append(id)
		lists.Append(true)
		lists.ValueBuilder().(*array.Float32Builder).AppendValues(pool[d.random.IntN(2048):][:1+d.random.IntN(160)], nil)
	}
	sent, table, start := b.NewRecord(), d.c.Table("samples"), time.Now()
	if _, err := table.Put(ctx, schema, client.Seq(sent), client.PutOptions{}); err != nil {
		return err
	}
	size := util.TotalRecordSize(sent)
	d.say("   put   %s, %s, durably, in %s", counted(rows, "row"), humanBytes(size), since(start))

	start = time.Now()
	r, err := table.Scan(ctx, client.ScanOptions{})
	if err != nil {
		return err
	}
	var scanned int64
	for rec, err := range r.All() {
		if err != nil {
			return err
		}
		scanned += rec.NumRows()
	}
	d.say("   scan  %s in %s", counted(scanned, "row"), since(start))

	start = time.Now()
	wanted := []int64{99_999, 7, 31_415}
	taken, err := table.Take(ctx, wanted, client.TakeOptions{})
	if err != nil {
		return err
	}
	d.say("   take  %s by number in %s", counted(int64(len(wanted)), "row"), since(start))
	g := recordGrid(schema)
	for _, rec := range taken {
		for i := range rec.NumRows() {
			if row := wanted[0]; !array.RecordEqual(rec.NewSlice(i, i+1), sent.NewSlice(row, row+1)) {
				return fmt.Errorf("row %d came back changed", row)
			}
			wanted = wanted[1:]
		}
		g.addRecord(rec)
	}
	d.show(g)
	return nil
}

func (d *demo) sketches(ctx context.Context) error {
	const pages, visits = 10_000, 1_000_000
	d.say("\n2. Sketches: distinct visitors of each page, by HyperLogLog\n")
	keys, items := make([]int64, visits), make([]int64, visits)
	shown := []int64{1, 10, 100, 1000}
	exact := map[int64]map[int64]bool{1: {}, 10: {}, 100: {}, 1000: {}}
	for i := range keys {
		keys[i], items[i] = int64(math.Pow(pages+1, d.random.Float64())), d.random.Int64N(200_000) // a few pages are popular
		if visitors := exact[keys[i]]; visitors != nil {
			visitors[items[i]] = true
		}
	}
	set, start := d.c.Sketches("visitors"), time.Now()
	if _, err := set.Create(ctx, client.SketchOptions{}); err != nil {
		return err
	}
	added, err := set.AddInt64s(ctx, keys, items)
	if err != nil {
		return err
	}
	d.say("   add   %s to %s, durably, in %s", counted(added, "visit"), counted(pages, "page"), since(start))
	start = time.Now()
	estimates, err := set.Estimates(ctx, shown)
	if err != nil {
		return err
	}
	d.say("   get   %s in %s", counted(int64(len(shown)), "estimate"), since(start))
	g := newGrid("page>", "estimate>", "exact>", "error>")
	for i, page := range shown {
		n := len(exact[page])
		g.add(strconv.FormatInt(page, 10), humanCount(int64(math.Round(estimates[i]))), humanCount(int64(n)), fmt.Sprintf("%+.1f%%", 100*(estimates[i]/float64(n)-1)))
	}
	d.show(g)
	return nil
}

func (d *demo) arrays(ctx context.Context) error {
	const rows, columns = 1000, 2000
	d.say("\n3. Arrays: wind speed from two grids that are chunked differently\n")
	u, v := make([]float32, rows*columns), make([]float32, rows*columns)
	for i := range u { // two whirlwinds
		for _, storm := range [][3]float32{{620, 420, 1}, {1450, 600, -0.7}} {
			x, y := (float32(i%columns)-storm[0])/200, (float32(i/columns)-storm[1])/200
			spin := 80 * storm[2] / (1 + (x*x+y*y)*(x*x+y*y))
			u[i], v[i] = u[i]-y*spin, v[i]+x*spin
		}
	}
	whole := layout.Whole([]int64{rows, columns})
	for _, side := range []struct {
		name   string
		cells  []float32
		chunks []int64
	}{{"u", u, []int64{100, columns}}, {"v", v, []int64{512, 512}}} {
		a, start := d.c.Array(side.name), time.Now()
		if _, err := a.Create(ctx, client.ArrayFacts{DType: "float32", Shape: whole.Shape, Chunks: side.chunks}, false); err != nil {
			return err
		}
		if _, err := a.Write(ctx, client.Seq(transform.NewBlock(whole, side.cells)), client.Guard{}); err != nil {
			return err
		}
		d.say("   put   %s, %s float32 in chunks of %s, in %s", side.name, humanShape(whole.Shape), humanShape(side.chunks), since(start))
	}
	start := time.Now()
	pieces, err := d.c.Compute(ctx, client.Join{Func: "hypot", Left: client.Operand{Array: d.c.Array("u")}, Right: client.Operand{Array: d.c.Array("v")}})
	if err != nil {
		return err
	}
	block, err := pieces.Block()
	if err != nil {
		return err
	}
	d.say("   join  hypot(u, v) on the server and fetch it in %s\n", since(start))
	speeds, fastest := transform.Cells[float32](block), float32(0)
	for i, speed := range speeds {
		if want := math.Hypot(float64(u[i]), float64(v[i])); math.Abs(float64(speed)-want) > 1e-6*want {
			return fmt.Errorf("cell %d is %v, and should be %v", i, speed, want)
		}
		fastest = max(fastest, speed)
	}
	const shades = " .:-=+*#%@"
	for row := 50; row < rows; row += 75 {
		var line []byte
		for column := 15; column < columns; column += 32 {
			line = append(line, shades[int(speeds[row*columns+column]/fastest*float32(len(shades)-1)+0.5)])
		}
		d.say("%s", strings.TrimRight("   "+string(line), " "))
	}
	d.say("\n   All %s match a local computation; the fastest is %.1f m/s.", counted(int64(len(speeds)), "cell"), fastest)
	return nil
}
