package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
)

func init() { register(newCount) }

func newCount() *cobra.Command {
	var (
		conn    connection
		only    condition
		out     output
		version string
	)
	cmd := &cobra.Command{
		Use:     "count NAME",
		Short:   "Count a table's rows, or those that match a condition",
		Example: "  flightd count corpus --where \"len(tokens) > 2048\"\n  flightd count visits --where 'page = :page' --param page=\"$PAGE\"",
		GroupID: groupData,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				table := c.Table(args[0])
				if version != "" {
					number, err := versionOf(ctx, c, args[0], version)
					if err != nil {
						return err
					}
					table = table.At(number)
				}
				rows, err := table.Count(ctx, only.where, only.params)
				if err != nil {
					return err
				}
				return out.print(cmd, map[string]any{"name": args[0], "rows": rows}, fmt.Sprintln(rows))
			})
		},
	}
	only.addFlags(cmd)
	cmd.Flags().StringVar(&version, "at-version", "", "count in this `version`: a number or a tag")
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames(kindTable, 0, 0)
	return cmd
}
