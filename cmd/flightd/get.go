package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/layout"
)

func init() { register(newGet) }

// A selection is the part of a dataset that get and head read.
type selection struct {
	columns []string
	rows    string
	condition
	start, shape []int64
	version      string
}

func (s *selection) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringSliceVarP(&s.columns, "columns", "c", nil, "the `names` of a table's columns to read")
	f.StringVar(&s.rows, "rows", "", "a table's rows `start:stop`, counted from 0 and without stop")
	s.condition.addFlags(cmd)
	indexFlag(cmd, &s.start, "start", "the first cell of a box in an array, such as 0,100")
	indexFlag(cmd, &s.shape, "shape", "the lengths of that box (default: all that is left)")
	f.StringVar(&s.version, "at-version", "", "read this `version` of a table or an array: a number or a tag")
}

// describe finds the dataset, and checks that the flags suit its kind.
func (s *selection) describe(ctx context.Context, c *client.Client, name string) (d client.Description, err error) {
	var version int64
	if s.version != "" {
		if version, err = versionOf(ctx, c, name, s.version); err != nil {
			return d, err
		}
	}
	switch d, err = c.Describe(ctx, name); {
	case err != nil:
	case d.Kind != kindTable && (s.columns != nil || s.rows != ""), d.Kind == kindArray && s.where != "":
		err = usagef("--columns and --rows are for tables, and --where for tables and sketches; not for %s %q", d.Kind, name)
	case d.Kind != kindArray && (s.start != nil || s.shape != nil):
		err = usagef("--start and --shape are for arrays, not for %s %q", d.Kind, name)
	case version == 0:
	case d.Kind == kindTable:
		d, err = c.Table(name).At(version).Describe(ctx)
	case d.Kind == kindArray:
		d, err = c.Array(name).At(version).Describe(ctx)
	default:
		err = usagef("sketches keep no earlier versions")
	}
	return d, err
}

// scan reads the rows of a table or of sketches. A limit of 0 or more lets it
// stop after so many.
func (s *selection) scan(ctx context.Context, c *client.Client, d client.Description, limit int64) (*client.Reader, error) {
	if d.Kind == kindSketches {
		return c.Sketches(d.Name).Scan(ctx, client.SketchScanOptions{Where: s.where, Params: s.params})
	}
	bounds := []int64{0, d.Rows}
	if s.rows != "" {
		texts := strings.Split(s.rows, ":")
		for i, text := range texts {
			n, err := strconv.ParseInt(text, 10, 64)
			if len(texts) != 2 || text != "" && (err != nil || n < 0) {
				return nil, usagef("--rows %q: give start:stop, such as 100:200, 100: or :200", s.rows)
			}
			if text != "" {
				bounds[i] = min(n, d.Rows)
			}
		}
		if bounds[1] < bounds[0] {
			return nil, usagef("--rows %q: the stop comes before the start; it is a row number, not a count", s.rows)
		}
	}
	o := client.ScanOptions{Columns: s.columns, Start: bounds[0], Stop: &bounds[1], Where: s.where, Params: s.params}
	if limit >= 0 {
		o.Limit = &limit
	}
	return c.Table(d.Name).At(d.Version).Scan(ctx, o)
}

func (s *selection) box(d client.Description) (layout.Box, error) {
	grid, err := layout.NewGrid(d.Shape, d.Chunks)
	if err != nil {
		return layout.Box{}, err
	}
	return grid.Window(s.start, s.shape)
}

func newGet() *cobra.Command {
	var (
		conn      connection
		part      selection
		out       output
		opts      formats.WriteOptions
		format    string
		shardSize int64
	)
	cmd := &cobra.Command{
		Use:   "get NAME [FILE | FOLDER/]",
		Short: "Write a dataset to a file, or to a folder of shards",
		Long: `Write a table, or the estimates of sketches, as Arrow IPC, Parquet, JSON Lines,
CSV, TSV or an edge list, or an array as .npy. FILE's name chooses the format,
and .gz or .zst compresses it. Without FILE, or with -, write JSON Lines or .npy
to standard output. A FOLDER/, new or empty, gets shards, by default of Parquet.

Values are written exactly or not at all, and FILE appears only when complete.`,
		Example: `  flightd get tokens tokens.parquet
  flightd get tokens exported/ --shard-size 1GiB
  flightd get visits visits.csv.gz --columns user,page --rows :1000
  flightd get corpus good.parquet --where "score > 0.5 AND lang IN ('en', 'de')"
  flightd get wind corner.npy --shape 100,100
  flightd get visits | jq .page`,
		GroupID: groupData,
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				start, path := time.Now(), outputPath(append(args, "-")[1])
				d, err := part.describe(ctx, c, args[0])
				if err != nil {
					return err
				}
				var rows int64
				var what string
				if opts.Format = formats.Format(format); d.Kind == kindArray {
					what, err = getArray(cmd, c, &part, d, path, opts)
				} else {
					rows, err = getRows(cmd, c, &part, d, path, shardSize, opts)
					what = counted(rows, "row")
				}
				if err != nil || path == "-" {
					return err
				}
				result := map[string]any{"name": d.Name, "version": d.Version, "file": path}
				if d.Kind != kindArray {
					result["rows"] = rows
				}
				return out.print(cmd, result, fmt.Sprintf("wrote %s to %s in %s\n", what, path, since(start)))
			})
		},
	}
	part.addFlags(cmd)
	choiceFlag(cmd, &format, "format", "the file's format", formats.Names...)
	choiceFlag(cmd, &opts.Formulas, "formulas", "what CSV and TSV do with text such as =1+1", "refuse", "escape", "keep")
	cmd.Flags().Var(sizeFlag(&shardSize, 512<<20), "shard-size", "how much uncompressed data goes into each file of a folder")
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames("", 0, 0)
	return cmd
}

// outputPath takes /dev/stdout for "-", so that neither a summary is mixed into
// the data nor a file that the shell is appending to is replaced.
func outputPath(path string) string {
	if path == "/dev/stdout" {
		return "-"
	}
	return path
}

// writeFile fills path, or standard output in the fallback format, and commits
// it if write succeeds. The bar is hidden when it would mix with the data.
func writeFile(cmd *cobra.Command, path string, opts formats.WriteOptions, fallback formats.Format, unit string, write func(*formats.Sink, *progress) error) error {
	bar := newProgress(cmd, "writing", unit)
	defer bar.clear()
	if path == "-" && opts.Format == "" {
		opts.Format = fallback
	}
	if path == "-" && terminalWidth(cmd.OutOrStdout()) > 0 {
		if bar.w = nil; !slices.Contains([]formats.Format{formats.JSONLines, formats.CSV, formats.TSV, formats.Edges}, opts.Format) {
			return usagef("%s is not for a terminal; name a file, or look with 'flightd head'", opts.Format)
		}
	}
	opts.WrapDevice = escapeIfTerminal
	sink, err := formats.Create(path, cmd.OutOrStdout(), opts)
	if err == nil {
		defer sink.Close()
		if err = write(sink, bar); err == nil {
			err = sink.Commit()
		}
	}
	if err != nil && path != "-" {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}

func getRows(cmd *cobra.Command, c *client.Client, part *selection, d client.Description, path string, shardSize int64, opts formats.WriteOptions) (rows int64, err error) {
	r, err := part.scan(cmd.Context(), c, d, -1)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	write := func(w formats.TableWriter, bar *progress) error {
		for rec, err := range r.All() {
			if err == nil {
				err = errors.Join(w.Write(rec), cmd.Context().Err())
			}
			if err != nil {
				return err
			}
			rows += rec.NumRows()
			bar.set(rows, r.Rows())
		}
		return w.Close()
	}
	if info, err := os.Stat(path); strings.HasSuffix(path, "/") || path != "-" && (err == nil && info.IsDir() || cmd.Flags().Changed("shard-size")) {
		bar := newProgress(cmd, "writing", "rows")
		defer bar.clear()
		folder, err := formats.CreateFolder(path, r.Schema(), shardSize, opts)
		if err == nil {
			defer folder.Discard()
			err = write(folder, bar)
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		return rows, nil
	}
	err = writeFile(cmd, path, opts, formats.JSONLines, "rows", func(sink *formats.Sink, bar *progress) error {
		w, err := sink.Table(r.Schema())
		if err != nil {
			return err
		}
		return write(w, bar)
	})
	return rows, err
}

func getArray(cmd *cobra.Command, c *client.Client, part *selection, d client.Description, path string, opts formats.WriteOptions) (string, error) {
	box, err := part.box(d)
	if err != nil {
		return "", err
	}
	pieces, err := c.Array(d.Name).At(d.Version).Pieces(cmd.Context(), box)
	if err != nil {
		return "", err
	}
	return humanShape(box.Shape) + " " + d.DType, writePieces(cmd, pieces, path, opts)
}

func writePieces(cmd *cobra.Command, pieces *client.Pieces, path string, opts formats.WriteOptions) error {
	defer pieces.Close()
	return writeFile(cmd, path, opts, formats.NPY, "", func(sink *formats.Sink, bar *progress) error {
		w, err := sink.Array(pieces.Type.String(), pieces.Box.Shape)
		if err != nil {
			return err
		}
		var done int64
		for piece, err := range pieces.All() {
			if err != nil {
				return err
			}
			start := slices.Clone(piece.Box.Start)
			for axis := range start {
				start[axis] -= pieces.Box.Start[axis]
			}
			if err := w.WriteBox(start, piece.Box.Shape, piece.Data); err != nil {
				return err
			}
			done += int64(len(piece.Data))
			bar.set(done, pieces.Box.Cells()*int64(w.CellSize))
		}
		return w.Close()
	})
}
