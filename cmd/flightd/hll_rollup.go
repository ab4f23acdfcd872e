package main

import (
	"context"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
	"github.com/flightd/flightd/flight/client"
)

func newHLLTop() *cobra.Command {
	var (
		conn  connection
		out   output
		which condition
		by    []string
		n     uint32
	)
	cmd := &cobra.Command{
		Use:   "top NAME",
		Short: "Show the keys, or groups of keys, with the most distinct items",
		Long: `Union the sketches of the keys that agree in the columns of --by, and show the
groups with the most distinct items. An item counts once in its group, however
many of the group's keys have it.`,
		Example: `  flightd hll top pages
  flightd hll top pages --by url --where "day >= '2025-03-01'" -n 100
  flightd hll top pages --by '' --where "url LIKE '/blog/%'"`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				sketches := c.Sketches(args[0])
				if !cmd.Flags().Changed("by") {
					key, _, err := lookupSchemas(ctx, sketches)
					if err != nil {
						return err
					}
					by = formats.ColumnNames(key)
				}
				r, err := sketches.Rollup(ctx, client.RollupOptions{By: by, Where: which.where, Params: which.params, Top: int(n)})
				if err != nil {
					return err
				}
				var records []arrow.Record
				for rec, err := range r.All() {
					if err != nil {
						return err
					}
					rec.Retain()
					records = append(records, rec)
				}
				return out.printEstimates(cmd, r.Schema(), records, "")
			})
		},
	}
	cmd.Flags().StringSliceVar(&by, "by", nil, "the key's `columns` to group by, or '' for one total (default: all)")
	cmd.Flags().Uint32VarP(&n, "lines", "n", 10, "how many `groups` to show, or 0 for all in no order")
	which.addFlags(cmd)
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames(kindSketches, 0, 0)
	return cmd
}

func newHLLPrune() *cobra.Command {
	var (
		conn  connection
		out   output
		which condition
	)
	cmd := &cobra.Command{
		Use:     "prune NAME --where CONDITION",
		Short:   "Delete the keys that match a condition",
		Example: `  flightd hll prune pages --where "day < :first" --param first=2025-01-01`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if which.where == "" {
				return usagef("give the keys to delete with --where")
			}
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				keys, err := c.Sketches(args[0]).Prune(ctx, which.where, which.params)
				if err != nil {
					return err
				}
				return out.print(cmd, map[string]any{"name": args[0], "keys": keys},
					fmt.Sprintf("deleted %s of sketches %q\n", counted(keys, "key"), args[0]))
			})
		},
	}
	which.addFlags(cmd)
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames(kindSketches, 0, 0)
	return cmd
}
