package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

func init() { register(newPut) }

type put struct {
	conn connection
	in   input
	out  output

	name                        string
	append, overwrite, volatile bool
	chunks                      []int64
	compression                 string
}

func newPut() *cobra.Command {
	var p put
	cmd := &cobra.Command{
		Use:   "put NAME [PATH...]",
		Short: "Load files as a table or an array",
		Long: `Load Arrow IPC, Parquet, JSON Lines, CSV, TSV, an edge list, Matrix Market or
Megatron's .idx and .bin as a table, or .npy as an array. The format, and gzip, zstd
or bzip2, are recognised by content. Without PATH, or with -, read standard input.

Several files, folders or quoted globs are the shards of one table, and folders
such as day=2024-01-31 become columns.

The load is one transaction: a bad shard or line is named, and commits nothing.`,
		Example: `  flightd put tokens tokens.parquet
  flightd put corpus exported/ 'more/**/train-*.parquet'
  flightd put visits january.csv.gz --type zip=text
  flightd put visits february.csv.gz --append
  flightd put wind wind.npy --chunks 512,512 --overwrite`,
		GroupID: groupData,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := fileArguments(cmd, args)
			if p.name = args[0]; err != nil {
				return err
			}
			// Else "put *.parquet" would quietly leave out the first shard.
			if info, err := os.Stat(p.name); len(paths) > 1 && err == nil && info.Mode().IsRegular() && filepath.Ext(p.name) == filepath.Ext(paths[0]) && !slices.Contains(paths, p.name) {
				return usagef("%q is a file like the others; give a NAME before it", p.name)
			}
			return p.conn.run(cmd, func(_ context.Context, c *client.Client) error { return p.run(cmd, c, paths) })
		},
	}
	f := cmd.Flags()
	f.BoolVar(&p.append, "append", false, "add rows to the table if it exists")
	f.BoolVar(&p.overwrite, "overwrite", false, "replace the dataset if it exists")
	f.BoolVar(&p.volatile, "volatile", false, "make a scratch table that a restart removes")
	indexFlag(cmd, &p.chunks, "chunks", "an array's chunk shape, such as 512,512 (default: about 2 MiB a chunk)")
	choiceFlag(cmd, &p.compression, "compression", "how to store an array's chunks", "zstd")
	cmd.MarkFlagsMutuallyExclusive("append", "overwrite")
	p.in.addFlags(cmd)
	p.out.addFlags(cmd)
	p.conn.addFlags(cmd)
	cmd.ValidArgsFunction = p.conn.completeNames("", 0, 0)
	return cmd
}

func (p *put) run(cmd *cobra.Command, c *client.Client, paths []string) error {
	ctx, start := cmd.Context(), time.Now()
	// The commit checks the name again; this spares reading a file in vain.
	old, err := c.Describe(ctx, p.name)
	switch {
	case errors.Is(err, client.ErrNotFound) || p.overwrite && errors.Is(err, client.ErrInternal):
	case err != nil:
		return err
	case p.append:
		p.in.opts.FillMissingColumns = true
		if p.in.opts.Like, err = tableSchema(ctx, c.Table(p.name)); err != nil {
			return err
		}
	case !p.overwrite && old.Kind == kindTable:
		return exitError{exitExists, fmt.Errorf("table %q already exists; pass --append or --overwrite", p.name)}
	case !p.overwrite:
		return exitError{exitExists, fmt.Errorf("%s %q already exists; pass --overwrite to replace it", old.Kind, p.name)}
	}
	if err := p.in.open(cmd, paths); err != nil {
		if info, missing := os.Stat(p.name); missing == nil && info.Mode().IsRegular() && p.name != paths[0] {
			return fmt.Errorf("%w; to load the file %q, give a NAME before it", err, p.name)
		}
		return err
	}
	defer p.in.close()
	kind, load := kindTable, p.table
	if p.in.source.IsArray() {
		kind, load = kindArray, p.array
	}
	if old.Kind != "" && old.Kind != kind {
		return exitError{exitExists, fmt.Errorf("%q is of kind %s, and %s is of kind %s; drop the dataset first", p.name, old.Kind, p.in.source, kind)}
	}
	result, text, err := load(cmd, c)
	if err != nil {
		return err
	}
	p.in.progress.clear()
	return p.out.print(cmd, result, fmt.Sprintf("%s in %s\n", text, since(start)))
}

func (p *put) table(cmd *cobra.Command, c *client.Client) (result any, text string, err error) {
	if p.chunks != nil || p.compression != "" {
		return nil, "", usagef("--chunks and --compression are for arrays, and %s holds a table", p.in.source)
	}
	schema, records, err := p.in.source.Table()
	if err != nil {
		return nil, "", err
	}
	options := client.PutOptions{Mode: client.Create, Volatile: p.volatile}
	if p.append {
		options.Mode = client.Append
	} else if p.overwrite {
		options.Mode = client.Overwrite
	}
	commit, err := c.Table(p.name).Put(cmd.Context(), schema, records, options)
	from := ""
	if n := p.in.source.Files(); n > 1 {
		from = " from " + counted(int64(n), "file")
	}
	text = fmt.Sprintf("put %s of %s%s into table %q, version %d,",
		counted(commit.Rows, "row"), counted(int64(schema.NumFields()), "column"), from, p.name, commit.Version)
	return map[string]any{"name": p.name, "kind": kindTable, "rows": commit.Rows, "version": commit.Version}, text, err
}

// array stages the cells, and then creates the array with them in one commit.
func (p *put) array(cmd *cobra.Command, c *client.Client) (result any, text string, err error) {
	if p.append || p.volatile {
		return nil, "", usagef("--append and --volatile are for tables, and %s holds an array", p.in.source)
	}
	r, err := p.in.source.Array()
	if err != nil {
		return nil, "", err
	}
	if p.chunks == nil {
		p.chunks = defaultChunks(r.Shape, r.CellSize)
	}
	grid, err := layout.NewGrid(r.Shape, p.chunks)
	if err != nil {
		return nil, "", p.in.blame(err)
	}
	dtype, err := transform.ParseType(r.DType)
	if err != nil {
		return nil, "", err
	}
	ctx := cmd.Context()
	facts := client.ArrayFacts{DType: r.DType, Shape: r.Shape, Chunks: p.chunks, Compression: p.compression}
	change := client.ArrayChange{Name: p.name, Create: &facts, Overwrite: p.overwrite}
	err = c.StageChange(ctx, &change, func(yield func(transform.Block, error) bool) {
		for chunk := range grid.Len() {
			box := grid.Box(chunk)
			cells, err := r.ReadBox(box.Start, box.Shape)
			if !yield(transform.Block{Type: dtype, Box: box, Data: cells}, p.in.blame(err)) || err != nil {
				return
			}
		}
	})
	if err != nil {
		return nil, "", err
	}
	if _, err := c.CommitArrays(ctx, "", change); err != nil {
		cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = c.Abort(cleanupCtx, change.Stages...) // or else the stage expires
		return nil, "", err
	}
	d, err := c.Describe(ctx, p.name)
	return d, fmt.Sprintf("put %s %s into array %q, in chunks of %s,", humanShape(r.Shape), r.DType, p.name, humanShape(p.chunks)), err
}

// defaultChunks halves the longest axis until a chunk is small enough. Chunks
// that are near cubes serve a window along any axis equally well.
func defaultChunks(shape []int64, cellSize int) []int64 {
	const chunkBytes = 2 << 20
	chunks := make([]int64, len(shape))
	for axis, n := range shape {
		chunks[axis] = min(max(n, 1), 1<<40)
	}
	for {
		size := float64(cellSize)
		for _, n := range chunks {
			size *= float64(n)
		}
		if size <= chunkBytes {
			return chunks
		}
		longest := slices.Index(chunks, slices.Max(chunks))
		chunks[longest] = (chunks[longest] + 1) / 2
	}
}

// tableSchema returns some of a table's columns; by default all.
func tableSchema(ctx context.Context, t client.Table, columns ...string) (*arrow.Schema, error) {
	r, err := t.Scan(ctx, client.ScanOptions{Columns: columns, Stop: new(int64(0))})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return r.Schema(), nil
}
