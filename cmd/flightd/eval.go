package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/expr"
	"github.com/flightd/flightd/layout"
)

func init() { register(newEval) }

// maxShown is the most cells of a result that eval prints.
const maxShown = 10_000

type eval struct {
	conn connection
	result
	job    client.Eval
	reduce client.Reduce
	params params
	slices params
}

func newEval() *cobra.Command {
	e := eval{params: params{}, slices: params{}}
	cmd := &cobra.Command{
		Use:   "eval FORMULA [NAME=ARRAY]...",
		Short: "Compute a formula of arrays",
		Long: `Compute a formula on the server, in one pass. It has Python's syntax and NumPy's
functions and types. Each name in it is the array of that name, unless NAME=ARRAY
or --param says otherwise. Axes meet by their dims, or else as in NumPy.

The result goes to the array --out or to --file. Without either it is printed,
a cell a row.`,
		Example: `  flightd eval 'hypot(u, v)' --out speed
  flightd eval 't - 273.15' t=era5/t2m --reduce mean --axes 0 --skip-nan --file mean.npy
  flightd eval 't > limit' t=era5/t2m --param limit=303 --slice t=::24,100:200 --reduce sum`,
		GroupID: groupJobs,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return e.conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				if err := e.prepare(cmd, c, args[0], args[1:]); err != nil {
					return err
				}
				return e.deliver(cmd, c, e.job, "computing", func() error { return e.show(ctx, cmd, c) })
			})
		},
	}
	f := cmd.Flags()
	e.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("out", "file")
	f.Var(e.params, "param", "a `name=number` for the formula; give one flag for each")
	f.Var(e.slices, "slice", "take part of an input, as `name=start:stop:step,...`; give one flag for each")
	choiceFlag(cmd, &e.reduce.Func, "reduce", "reduce the formula", "sum", "min", "max", "mean", "count", "median", "var", "std", "any", "all")
	f.IntSliceVar(&e.reduce.Axes, "axes", nil, "the `axes` to reduce (default: all)")
	indexFlag(cmd, &e.reduce.Stride, "stride", "reduce blocks of this shape")
	f.Int64SliceVar(&e.reduce.Groups, "groups", nil, "reduce by these `labels`, one for each index of the first of --axes")
	f.BoolVar(&e.reduce.SkipNaN, "skip-nan", false, "leave NaN out of the reduction")
	f.Func("missing", "leave NaN and this `number` out of the reduction", func(s string) (err error) {
		e.reduce.Missing, err = parseNumber(s)
		return err
	})
	f.Float64Var(&e.reduce.DDof, "ddof", 0, "what var and std subtract from the count")
	f.StringSliceVar(&e.job.Dims, "dims", nil, "the `names` of the result's axes, in order")
	indexFlag(cmd, &e.job.Chunks, "chunks", "the result's chunk shape (default: the largest input's)")
	f.StringVar(&e.job.DType, "dtype", "", "convert the result to this `type`, such as float32")
	e.conn.addFlags(cmd)
	return cmd
}

// parseNumber keeps integers apart from floats, as Python does.
func parseNumber(s string) (any, error) {
	if i, err := strconv.ParseInt(s, 10, 64); err == nil {
		return i, nil
	}
	if u, err := strconv.ParseUint(s, 10, 64); err == nil {
		return u, nil
	}
	x, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not a number", s)
	}
	return x, nil
}

func (e *eval) prepare(cmd *cobra.Command, c *client.Client, formula string, bindings []string) (err error) {
	if e.reduce.Func != "" {
		e.job.Reduce = &e.reduce
	}
	for _, flag := range []string{"axes", "stride", "groups", "skip-nan", "missing", "ddof"} {
		if cmd.Flags().Changed(flag) && e.job.Reduce == nil {
			return usagef("--%s needs --reduce", flag)
		}
	}
	for name, text := range e.params {
		if e.params[name], err = parseNumber(text.(string)); err != nil {
			return usagef("--param %s: %v", name, err)
		}
	}
	tree, err := expr.ParseFormula(formula, e.params)
	if err != nil {
		return usagef("%v", err)
	}
	e.job.Expr, e.job.Params, e.job.Inputs = formula, e.params, map[string]client.Input{}
	used := map[string]bool{}
	tree.Walk(func(n *expr.Node) {
		if n.Op != expr.Name {
			return
		}
		if used[n.Name] = true; n.Name != "nan" && n.Name != "inf" && n.Name != "pi" && n.Name != "e" {
			e.job.Inputs[n.Name] = client.Input{Array: c.Array(n.Name)}
		}
	})
	for _, binding := range bindings {
		name, array, ok := strings.Cut(binding, "=")
		if !ok || !used[name] {
			return usagef("%q is not NAME=ARRAY for a name in the formula; is the formula in quotes?", binding)
		}
		e.job.Inputs[name] = client.Input{Array: c.Array(array)}
	}
	for name, text := range e.slices {
		in, ok := e.job.Inputs[name]
		if !ok {
			return usagef("--slice %s: the formula has no such array", name)
		}
		d, err := in.Array.Describe(cmd.Context())
		if err != nil {
			return err
		}
		if in.Start, in.Shape, in.Step, err = parseSlices(text.(string), d.Shape); err != nil {
			return usagef("--slice %s: %v", name, err)
		}
		e.job.Inputs[name] = in
	}
	return nil
}

// parseSlices reads Python's slices, without negative steps. An index keeps its axis.
func parseSlices(text string, lengths []int64) (start, shape, step []int64, err error) {
	axes := strings.Split(text, ",")
	if len(axes) > len(lengths) {
		return nil, nil, nil, fmt.Errorf("the array has only %d axes", len(lengths))
	}
	for d, n := range lengths {
		fields, bounds := []string{"", ""}, []int64{0, n, 1}
		if d < len(axes) {
			fields = strings.SplitN(axes[d], ":", 3)
		}
		for i, field := range fields {
			if field = strings.TrimSpace(field); field != "" || len(fields) == 1 {
				bounds[i], err = strconv.ParseInt(field, 10, 64)
			}
			if err != nil || bounds[2] < 1 {
				return nil, nil, nil, errors.New("give an index or start:stop:step for each axis, with a positive step")
			}
			if bounds[i] < 0 {
				bounds[i] += n
			}
		}
		if len(fields) == 1 {
			bounds[1] = bounds[0] + 1 // for the server to check
		} else {
			bounds[0], bounds[1] = min(max(bounds[0], 0), n), min(bounds[1], n)
		}
		start, shape, step = append(start, bounds[0]), append(shape, max(bounds[1]-bounds[0], 0)), append(step, bounds[2])
	}
	return start, shape, step, nil
}

// show prints each cell beside its indices on the axes that have more than one.
func (e *eval) show(ctx context.Context, cmd *cobra.Command, c *client.Client) error {
	pieces, err := c.Compute(ctx, e.job)
	if err != nil {
		return err
	}
	if pieces.Box.Cells() > maxShown {
		pieces.Close()
		return usagef("the result is %s cells, too many to print; give --out, --file or --reduce", humanShape(pieces.Box.Shape))
	}
	block, err := pieces.Block()
	if err != nil {
		return err
	}
	var names []string
	var columns []arrow.Array
	for d, n := range block.Box.Shape {
		if n == 1 {
			continue
		}
		indices, repeats := make([]int64, block.Box.Cells()), layout.Whole(block.Box.Shape[d+1:]).Cells()
		for i := range indices {
			indices[i] = int64(i) / repeats % n
		}
		names, columns = append(names, fmt.Sprint("axis ", d)), append(columns, flatArray(arrow.PrimitiveTypes.Int64, arrow.Int64Traits.CastToBytes(indices)))
	}
	rec := recordOf(append(names, "value"), append(columns, cellArray(block.Type, block.Data))...)
	return e.out.printRecords(cmd, rec.Schema(), []arrow.Record{rec}, "")
}
