package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
)

func init() { register(newLayouts) }

func newLayouts() *cobra.Command {
	var (
		conn connection
		out  output
		none bool
	)
	cmd := &cobra.Command{
		Use:   "layouts NAME [CHUNKS]...",
		Short: "Keep copies of an array in other chunks",
		Long: `Keep a further copy of an array in each chunk shape, and drop any other. Every
write then updates them all, and reads and formulas use the cheapest.`,
		Example: "  flightd layouts t2m 8760,8,8\n  flightd layouts t2m --none",
		GroupID: groupJobs,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			chunks := make([][]int64, len(args)-1)
			for i, arg := range args[1:] {
				if err := (indexValue{&chunks[i]}).Set(arg); err != nil {
					return usagef("%q: %v", arg, err)
				}
			}
			if none == (len(chunks) > 0) {
				return usagef("give either chunk shapes or --none; flightd describe shows the present layouts")
			}
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				start := time.Now()
				d, err := c.Array(args[0]).SetLayouts(ctx, chunks, client.Guard{})
				if err != nil {
					return err
				}
				return out.print(cmd, d, fmt.Sprintf("array %q has %s, version %d, in %s\n", d.Name, counted(int64(len(d.Layouts)), "further layout"), d.Version, since(start)))
			})
		},
	}
	cmd.Flags().BoolVar(&none, "none", false, "drop every further copy")
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames(kindArray, 0, 0)
	return cmd
}
