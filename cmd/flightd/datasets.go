package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/protocol"
)

func init() {
	register(newList)
	register(newDescribe)
	register(newRename)
	register(newDrop)
}

func newList() *cobra.Command {
	var conn connection
	var out output
	cmd := &cobra.Command{
		Use:     "ls [PATTERN]",
		Aliases: []string{"list"},
		Short:   "List datasets",
		Example: "  flightd ls\n  flightd ls 'wind*' --json",
		GroupID: groupData,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Unlike path.Match, this gives no other character in a name a meaning.
			wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
			pattern, err := regexp.Compile("^" + wildcards.Replace(regexp.QuoteMeta(append(args, "*")[0])) + "$")
			if err != nil {
				return usagef("%w", err)
			}
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				all, err := c.List(ctx)
				if err != nil {
					return err
				}
				found, g := []client.Description{}, newGrid("name", "kind", "contents", "size>", "version>")
				for _, d := range all {
					if pattern.MatchString(d.Name) {
						found = append(found, d)
						g.add(d.Name, d.Kind, contents(d), humanBytes(d.Bytes), strconv.FormatInt(d.Version, 10))
					}
				}
				if len(found) == 0 {
					return out.print(cmd, found, "no datasets\n")
				}
				return out.print(cmd, found, g.render(cmd.OutOrStdout()))
			})
		},
	}
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames("", 0, 0)
	return cmd
}

// contents sums a dataset up in a few words.
func contents(d client.Description) string {
	switch {
	case d.TableFacts != nil:
		return counted(d.Rows, "row")
	case d.SketchFacts != nil:
		return counted(d.Keys, "key")
	case d.ArrayFacts != nil:
		return humanShape(d.Shape) + " " + d.DType
	}
	return d.Error
}

// A description adds a table's columns to what the server says.
type description struct {
	client.Description
	Columns []columnDescription `json:"columns,omitempty"`
}

type columnDescription struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
}

func newDescribe() *cobra.Command {
	var conn connection
	var out output
	cmd := &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a dataset's columns, shape or settings",
		GroupID: groupData,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) (err error) {
				var d description
				if d.Description, err = c.Describe(ctx, args[0]); err != nil {
					return err
				}
				if d.Kind == kindTable {
					schema, err := tableSchema(ctx, c.Table(d.Name).At(d.Version))
					if err != nil {
						return err
					}
					for _, f := range schema.Fields() {
						d.Columns = append(d.Columns, columnDescription{f.Name, typeName(f.Type), f.Nullable})
					}
				}
				return out.print(cmd, d, d.render(cmd.OutOrStdout()))
			})
		},
	}
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames("", 0, 0)
	return cmd
}

func (d description) render(w io.Writer) string {
	var out strings.Builder
	fact := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%-12s %s\n", label, printable(value))
		}
	}
	fact(d.Kind, d.Name)
	fact("contents", contents(d.Description))
	fact("size", humanBytes(d.Bytes))
	fact("version", strconv.FormatInt(d.Version, 10))
	switch {
	case d.TableFacts != nil:
		fact("storage", counted(int64(d.Segments), "segment")+", "+d.Memory)
		fact("indexes", strings.Join(d.Indexes, ", "))
		g := newGrid("column", "type", "nulls")
		for _, c := range d.Columns {
			g.add(c.Name, c.Type, map[bool]string{true: "allowed", false: "no"}[c.Nullable])
		}
		out.WriteString("\n" + g.render(w))
	case d.ArrayFacts != nil:
		fact("chunks", humanShape(d.Chunks))
		for _, chunks := range d.Layouts {
			fact("layout", humanShape(chunks))
		}
		fact("fill", strings.Trim(string(d.Fill), `"`))
		fact("compression", cmp.Or(d.Compression, "none"))
		fact("dims", strings.Join(d.Dims, ", "))
		fact("attrs", string(d.Attrs))
	case d.SketchFacts != nil:
		fact("precision", fmt.Sprintf("lg_k %d, a standard error of %.2g%%", d.LgK, 104/math.Sqrt(math.Exp2(float64(d.LgK)))))
		var columns []string
		for _, c := range d.KeyColumns {
			columns = append(columns, c.Name+" "+c.Type)
		}
		fact("key", strings.Join(columns, ", "))
		fact("item type", d.ItemType)
		fact("largest", humanCount(int64(math.Round(d.MaxEstimate))))
		if fact("partitions", strconv.Itoa(len(d.Partitions))); len(d.Bounds) > 0 {
			fact("keys", fmt.Sprintf("[%d, %d)", d.Bounds[0], slices.Max(d.Bounds)))
		}
		if d.Graph != nil {
			out.WriteString("\n" + renderGraphReport(w, client.GraphReport{GraphFacts: *d.Graph}))
		}
	}
	return out.String()
}

func newRename() *cobra.Command {
	var conn connection
	var out output
	var overwrite, force bool
	cmd := &cobra.Command{
		Use:     "rename NAME TO",
		Aliases: []string{"mv"},
		Short:   "Rename a dataset",
		GroupID: groupData,
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				if err := c.Action(ctx, "rename", protocol.Rename{Name: args[0], To: args[1], Overwrite: overwrite, Force: force}, nil); err != nil {
					return err
				}
				return out.print(cmd, map[string]string{"name": args[0], "to": args[1]}, fmt.Sprintf("renamed %q to %q\n", args[0], args[1]))
			})
		},
	}
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace a dataset named TO")
	cmd.Flags().BoolVar(&force, "force", false, "with --overwrite, replace it even if it has tags")
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames("", 0, 1)
	return cmd
}

func newDrop() *cobra.Command {
	var conn connection
	var out output
	var ifExists, force bool
	cmd := &cobra.Command{
		Use:     "drop NAME...",
		Aliases: []string{"rm"},
		Short:   "Remove datasets",
		Long:    "Remove datasets, in order, stopping at the first failure. Names are not patterns.",
		GroupID: groupData,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				for _, name := range args {
					err := c.Action(ctx, "drop", protocol.Drop{Name: name, Force: force}, nil)
					if err == nil {
						err = out.print(cmd, map[string]string{"dropped": name}, fmt.Sprintf("dropped %q\n", name))
					}
					if err != nil && (!ifExists || !errors.Is(err, client.ErrNotFound)) {
						return err
					}
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "pass over names that do not exist")
	cmd.Flags().BoolVar(&force, "force", false, "drop datasets that have tags too")
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames("", 0, math.MaxInt)
	return cmd
}
