package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
	"github.com/flightd/flightd/flight/client"
)

// A result is where the array that a job computes goes.
type result struct {
	out     output
	store   client.Out
	file    string
	explain bool
}

func (r *result) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVarP(&r.store.Name, "out", "o", "", "store the result in the array `NAME`")
	indexFlag(cmd, &r.store.Start, "out-start", "write into an existing --out, from this cell")
	f.BoolVar(&r.store.Overwrite, "overwrite", false, "replace --out if it exists")
	f.StringVar(&r.file, "file", "", "write the result to this .npy `path`, or - for standard output")
	f.BoolVar(&r.explain, "explain", false, "print the server's plan and run nothing")
	r.out.addFlags(cmd)
}

// deliver explains a job, stores its result or writes it to a file, or else calls show.
func (r *result) deliver(cmd *cobra.Command, c *client.Client, job client.Job, doing string, show func() error) error {
	ctx, start := cmd.Context(), time.Now()
	switch {
	case r.store.Name == "" && (r.store.Start != nil || r.store.Overwrite):
		return usagef("--out-start and --overwrite need --out")
	case r.explain:
		var out *client.Out
		if r.store.Name != "" {
			out = &r.store
		}
		plan, err := c.Explain(ctx, job, out)
		if err != nil {
			return err
		}
		return printJSON(cmd.OutOrStdout(), plan)
	case r.store.Name != "":
		return r.toArray(cmd, c, job, doing)
	case r.file != "":
		r.file = outputPath(r.file)
		pieces, err := c.Compute(ctx, job)
		if err != nil {
			return err
		}
		if err := writePieces(cmd, pieces, r.file, formats.WriteOptions{}); err != nil || r.file == "-" {
			return err
		}
		return r.out.print(cmd, map[string]any{"file": r.file, "dtype": pieces.Type, "shape": pieces.Box.Shape},
			fmt.Sprintf("wrote %s %s to %s in %s\n", humanShape(pieces.Box.Shape), pieces.Type, r.file, since(start)))
	}
	return show()
}

func (r *result) toArray(cmd *cobra.Command, c *client.Client, job client.Job, doing string) error {
	ctx, start := cmd.Context(), time.Now()
	// The protocol writes into an array that exists; here that must be asked for.
	if _, err := c.Describe(ctx, r.store.Name); err == nil && !r.store.Overwrite && r.store.Start == nil {
		return exitError{exitExists, fmt.Errorf("%q already exists; pass --overwrite to replace it, or --out-start to write into it", r.store.Name)}
	}
	bar := newProgress(cmd, doing, "chunks")
	last, err := c.Store(ctx, job, r.store, func(p client.Progress) { bar.set(p.ChunksDone, p.ChunksTotal) })
	if bar.clear(); err != nil {
		return err
	}
	return r.out.print(cmd, last, fmt.Sprintf("wrote %s to array %q, version %d, in %s\n",
		counted(last.WrittenCells, "cell"), r.store.Name, last.Version, since(start)))
}
