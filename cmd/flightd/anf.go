package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"os"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
)

func init() { register(newANF) }

const defaultGraphLgK = 8

type anf struct {
	conn connection
	in   input
	out  output

	job       client.ANF
	maxRounds uint
	top       uint16
}

func newANF() *cobra.Command {
	var a anf
	cmd := &cobra.Command{
		Use:   "anf EDGES",
		Short: "Estimate a graph's distances and most central nodes",
		Long: `Run HyperANF on a graph, and print its distribution of distances, its effective
diameter and the nodes of highest harmonic centrality. All are estimates.

EDGES is a file that put reads, - for standard input, or else a table on the
server. A file with neither --out nor --server needs no running server.
Node ids are integers or text. If all edges ascend by id, or all descend, the
graph is probably undirected, and --direction is required.`,
		Example: "  flightd anf friends.txt --direction both\n  flightd anf links --source from --target to --out centrality",
		GroupID: groupJobs,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("max-rounds") {
				a.job.MaxRounds = new(int(min(a.maxRounds, 1<<31)))
			}
			info, err := os.Stat(args[0])
			isFile := args[0] == "-" || err == nil && !info.IsDir() || errors.Is(err, fs.ErrPermission)
			work := func(_ context.Context, c *client.Client) error { return a.run(cmd, c, args[0], isFile) }
			if isFile && a.job.Out == "" && !cmd.Flags().Changed("server") {
				return withEmbedded(func(address string) error {
					return (&connection{server: address, timeout: a.conn.timeout}).run(cmd, work)
				})
			}
			if err = a.conn.run(cmd, work); !isFile && (errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrUnavailable)) {
				return fmt.Errorf("%q is no file here, so it was taken for a table: %w", args[0], err)
			}
			return err
		},
	}
	f := cmd.Flags()
	choiceFlag(cmd, &a.job.Direction, "direction", "distances to a node (the default), from it, or ignoring direction", "in", "out", "both")
	f.StringVar(&a.job.Source, "source", "", "the `column` where edges start (default: src, source, or the first of two)")
	f.StringVar(&a.job.Target, "target", "", "the `column` where edges end (default: dst, target, or the other of two)")
	f.IntVar(&a.job.LgK, "lg-k", defaultGraphLgK, "each node has 2^`n` registers; two more halve the error and take four times the space")
	f.Int64Var(&a.job.Seed, "seed", 0, "another seed gives an independent estimate")
	f.UintVar(&a.maxRounds, "max-rounds", 0, "look no farther than this `distance`")
	f.Uint16Var(&a.top, "top", 10, "how many central `nodes` to show")
	f.StringVarP(&a.job.Out, "out", "o", "", "keep every node's measures as the table `NAME`, and the counters as NAME.sketches")
	f.BoolVar(&a.job.Overwrite, "overwrite", false, "replace those two if they exist")
	a.in.addFlags(cmd)
	a.out.addFlags(cmd)
	a.conn.addFlags(cmd)
	return cmd
}

func (a *anf) run(cmd *cobra.Command, c *client.Client, edges string, isFile bool) (err error) {
	ctx, job := cmd.Context(), a.job
	roles := []role{{flag: "source", given: job.Source, name: "src", holds: holdsNodes}, {flag: "target", given: job.Target, name: "dst", holds: holdsNodes}}
	var inputSchema *arrow.Schema
	var input iter.Seq2[arrow.Record, error]
	if isFile {
		defer a.in.close()
		if inputSchema, input, err = a.in.openRoles(cmd, []string{edges}, func([]string) []role { return roles }); err != nil {
			return err
		}
		if job.Source, job.Target = "", ""; job.Direction == "" {
			input = checkInputDirection(cmd, inputSchema, input)
		}
	} else {
		schema, err := tableSchema(ctx, c.Table(edges))
		if err != nil {
			return err
		}
		found, err := checkRoles(schema, roles)
		if err != nil {
			return fmt.Errorf("table %q: %w", edges, err)
		}
		job.Edges, job.Source, job.Target = edges, schema.Field(found[0]).Name, schema.Field(found[1]).Name
		if job.Direction == "" {
			if err := checkTableDirection(cmd, c.Table(edges), job.Source, job.Target); err != nil {
				return err
			}
		}
	}
	if job.Out != "" {
		job.Name = job.Out + ".sketches"
	}
	bar := newProgress(cmd, "measuring", "rounds")
	report, err := c.MeasureGraph(ctx, job, inputSchema, input, int(a.top), func(r client.Round) {
		if isFile && r.Round == 0 {
			a.in.progress.clear()
		}
		bar.set(r.Round, -1)
	})
	if bar.clear(); err != nil {
		return err
	}
	relativeError := 1.04 / math.Exp2(float64(cmp.Or(job.LgK, defaultGraphLgK))/2)
	if !report.Converged {
		note(cmd, "stopped at distance %d, so farther pairs are not counted", report.Rounds)
	}
	caveat := fmt.Sprintf("\nCounts are estimates, typically off by %.1f%%; adding 2 to --lg-k halves that.\n", 100*relativeError)
	return a.out.print(cmd, report, renderGraphReport(cmd.OutOrStdout(), report)+caveat)
}
