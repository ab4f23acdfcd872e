package main

import (
	"context"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
)

func init() { register(newJoin) }

type join struct {
	conn connection
	result
	job    client.Join
	reduce []string
}

var joinFuncs = []string{"add", "subtract", "multiply", "divide", "minimum", "maximum", "hypot"}

func newJoin() *cobra.Command {
	var j join
	cmd := &cobra.Command{
		Use:   "join FN LEFT RIGHT",
		Short: "Combine two arrays cell by cell",
		Long: `Compute FN(LEFT, RIGHT) for each cell on the server, whatever the two arrays'
chunks. FN is add, subtract, multiply, divide, minimum, maximum or hypot, as in
NumPy. Each side is array[start + i] × scale + offset.

The result goes to the array --out or to --file. Without either, print its totals.`,
		Example: `  flightd join hypot u v
  flightd join hypot u v --left-scale 0.01 --right-scale 0.01 --out speed
  flightd join subtract u u --left-start 1,0 --shape 99,200 --file change.npy`,
		GroupID: groupJobs,
		Args:    cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			return j.conn.run(cmd, func(_ context.Context, c *client.Client) error {
				j.job.Func, j.job.Left.Array, j.job.Right.Array = args[0], c.Array(args[1]), c.Array(args[2])
				return j.run(cmd, c)
			})
		},
	}
	f := cmd.Flags()
	j.addFlags(cmd)
	f.StringSliceVar(&j.reduce, "reduce", []string{"count", "sum", "min", "max", "mean"}, "the `totals` to print")
	cmd.MarkFlagsMutuallyExclusive("out", "file", "reduce")
	addOperandFlags(cmd, "left", &j.job.Left)
	addOperandFlags(cmd, "right", &j.job.Right)
	indexFlag(cmd, &j.job.Shape, "shape", "the result's lengths (default: all that is left of both sides)")
	indexFlag(cmd, &j.job.Chunks, "chunks", "the result's chunk shape (default: LEFT's)")
	f.StringVar(&j.job.DType, "dtype", "", "convert both sides to this `type` first, such as float32")
	j.conn.addFlags(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return joinFuncs, cobra.ShellCompDirectiveNoFileComp
		}
		return j.conn.completeNames(kindArray, 1, 2)(cmd, args, prefix)
	}
	return cmd
}

func addOperandFlags(cmd *cobra.Command, side string, o *client.Operand) {
	number := func(to **float64) func(string) error {
		return func(s string) error {
			v, err := strconv.ParseFloat(s, 64)
			*to = &v
			return err
		}
	}
	indexFlag(cmd, &o.Start, side+"-start", "the first cell of the "+side+" side")
	cmd.Flags().Func(side+"-scale", "multiply the "+side+" side by this `number`", number(&o.Scale))
	cmd.Flags().Func(side+"-offset", "then add this `number`", number(&o.Offset))
}

func (j *join) run(cmd *cobra.Command, c *client.Client) error {
	return j.deliver(cmd, c, j.job, "joining", func() error {
		totals, err := c.Totals(cmd.Context(), j.job, j.reduce...)
		if err != nil {
			return err
		}
		return j.out.printRecords(cmd, totals.Schema(), []arrow.Record{totals}, "")
	})
}
