package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
	"github.com/flightd/flightd/flight/client"
)

func init() {
	register(newDelete)
	register(newUpdate)
	register(newAlter)
	register(newIndex)
	register(newCompact)
}

// edited is what a command prints of its commit.
func edited(name, did string, commit client.Commit, err error) (any, string, error) {
	result := map[string]any{"name": name, "rows": commit.Rows, "version": commit.Version}
	return result, fmt.Sprintf("%s table %q, version %d\n", did, name, commit.Version), err
}

func newDelete() *cobra.Command {
	var c condition
	cmd := &cobra.Command{
		Use:     "delete NAME --where CONDITION",
		Short:   "Delete the rows of a table that match a condition",
		Long:    "Delete the rows of a table that match a condition. Their values stay in its files until flightd purge.",
		Example: `  flightd delete corpus --where 'author = :who' --param who=ann`,
		Args:    cobra.ExactArgs(1),
	}
	c.addFlags(cmd)
	return onDataset(cmd, func(ctx context.Context, db *client.Client, args []string) (any, string, error) {
		if c.where == "" {
			return nil, "", usagef("say which rows with --where; to remove the whole table, use flightd drop")
		}
		commit, err := db.Table(args[0]).Delete(ctx, c.where, c.params, client.Guard{})
		return edited(args[0], "deleted "+counted(commit.Rows, "row")+" of", commit, err)
	})
}

func newUpdate() *cobra.Command {
	var in input
	var options client.UpdateOptions
	var set []string
	cmd := &cobra.Command{
		Use:   "update NAME [FILE...] --key COLUMN",
		Short: "Change the rows of a table that a file names by key",
		Long: `Change the rows of a table that a file names by key, in one transaction. The file
is read as put reads it. With --set it has the key and those columns. With --upsert
it has whole rows, and those whose keys are new are appended.`,
		Example: `  flightd update corpus fixes.csv --key id --set label
  flightd update corpus today.parquet --key id --upsert`,
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringVar(&options.Key, "key", "", "the `column` that names the rows")
	cmd.Flags().StringSliceVar(&set, "set", nil, "the `columns` to replace")
	cmd.Flags().BoolVar(&options.Insert, "upsert", false, "replace whole rows, and append the new ones")
	cmd.MarkFlagsOneRequired("key")
	cmd.MarkFlagsOneRequired("set", "upsert")
	cmd.MarkFlagsMutuallyExclusive("set", "upsert")
	in.addFlags(cmd)
	return onDataset(cmd, func(ctx context.Context, db *client.Client, args []string) (any, string, error) {
		paths, err := fileArguments(cmd, args)
		if err != nil {
			return nil, "", err
		}
		table := db.Table(args[0])
		if set != nil {
			set, in.opts.RequireKeys = append([]string{options.Key}, set...), true
		}
		if in.opts.Like, err = tableSchema(ctx, table, set...); err != nil {
			return nil, "", err
		}
		if err := in.open(cmd, paths); err != nil {
			return nil, "", err
		}
		defer in.close()
		schema, records, err := in.source.Table()
		if err != nil {
			return nil, "", err
		}
		if !sameNames(schema, in.opts.Like) {
			return nil, "", fmt.Errorf("the file has the columns %q, and needs %q", formats.ColumnNames(schema), formats.ColumnNames(in.opts.Like))
		}
		commit, err := table.Update(ctx, schema, records, options)
		return edited(args[0], "wrote "+counted(commit.Rows, "row")+" to", commit, err)
	})
}

func sameNames(a, b *arrow.Schema) bool {
	return slices.Equal(slices.Sorted(slices.Values(formats.ColumnNames(a))), slices.Sorted(slices.Values(formats.ColumnNames(b))))
}

func newAlter() *cobra.Command {
	var drop []string
	var rename map[string]string
	cmd := &cobra.Command{
		Use:     "alter NAME",
		Short:   "Drop and rename a table's columns",
		Example: "  flightd alter corpus --drop email,phone --rename txt=text",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringSliceVar(&drop, "drop", nil, "the `columns` to drop")
	cmd.Flags().StringToStringVar(&rename, "rename", nil, "`old=new` names of columns")
	cmd.MarkFlagsOneRequired("drop", "rename")
	return onDataset(cmd, func(ctx context.Context, db *client.Client, args []string) (any, string, error) {
		commit, err := db.Table(args[0]).Alter(ctx, drop, rename, client.Guard{})
		return edited(args[0], "altered", commit, err)
	})
}

func newIndex() *cobra.Command {
	var drop bool
	cmd := &cobra.Command{Use: "index NAME COLUMN", Short: "Index a table's column of keys", Args: cobra.ExactArgs(2)}
	cmd.Flags().BoolVar(&drop, "drop", false, "remove the index")
	return onDataset(cmd, func(ctx context.Context, db *client.Client, args []string) (any, string, error) {
		change, did := db.Table(args[0]).CreateIndex, "indexed column %q of"
		if drop {
			change, did = db.Table(args[0]).DropIndex, "dropped the index on column %q of"
		}
		commit, err := change(ctx, args[1], client.Guard{})
		return edited(args[0], fmt.Sprintf(did, args[1]), commit, err)
	})
}

func newCompact() *cobra.Command {
	cmd := &cobra.Command{Use: "compact NAME", Short: "Rewrite a table's edited rows, so that scans copy nothing", Args: cobra.ExactArgs(1)}
	return onDataset(cmd, func(ctx context.Context, db *client.Client, args []string) (any, string, error) {
		d, err := db.Table(args[0]).Compact(ctx)
		return d, fmt.Sprintf("compacted table %q, to %s\n", args[0], humanBytes(d.Bytes)), err
	})
}
