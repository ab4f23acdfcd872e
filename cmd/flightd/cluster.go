package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/protocol"
)

func init() { register(newCluster) }

func newCluster() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Inspect and maintain a cluster",
		GroupID: groupServer,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	none := func([]string) any { return nil }
	var undo bool
	drain := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's slots away, so that it can be switched off",
		Long:  "Move a node's slots away, so that it can be switched off. NODE is its URI or id.",
		Args:  cobra.ExactArgs(1),
	}
	drain.Flags().BoolVar(&undo, "undo", false, "let the node hold slots again")
	cmd.AddCommand(
		clusterAction(&cobra.Command{
			Use:   "status",
			Short: "Show each node and its slots",
			Long:  "Show each node and its slots. The exit code is 1 if a slot is unavailable, or damage could not be healed.",
			Args:  cobra.NoArgs,
		}, none),
		clusterAction(&cobra.Command{
			Use:   "repair",
			Short: "Restore missing copies, and spread the slots over the live nodes",
			Args:  cobra.NoArgs,
		}, none),
		clusterAction(drain, func(args []string) any { return protocol.Drain{Node: args[0], Undo: undo} }),
		newClusterRecover(),
		newClusterAbandon(),
		newClusterImport(),
	)
	return cmd
}

// clusterAction makes cmd run the action of its name and print the status.
func clusterAction(cmd *cobra.Command, request func(args []string) any) *cobra.Command {
	var conn connection
	var out output
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
			var status protocol.ClusterStatus
			if err := c.Action(ctx, "cluster."+cmd.Name(), request(args), &status); err != nil {
				return err
			}
			g := newGrid("node", "state", "slots>", "stale>", "damaged>", "id")
			for _, node := range status.Nodes {
				state := "down"
				if node.Live {
					state = "live"
				}
				if node.Drained {
					state += ", drained"
				}
				if node.Full {
					state += ", full"
				}
				g.add(node.URI, state, strconv.Itoa(node.Slots), strconv.Itoa(node.Stale), strconv.Itoa(node.Damaged), node.ID)
			}
			summary := fmt.Sprintf("\n%s with %s each: %d short of copies, %d unavailable\n",
				counted(int64(status.Slots), "slot"), counted(int64(status.Replicas), "replica"), status.Short, status.Unavailable)
			switch err := out.print(cmd, status, g.render(cmd.OutOrStdout())+summary); {
			case err != nil:
				return err
			case status.Unavailable > 0:
				return fmt.Errorf("no live node has a copy of %s that is known to be whole; start the nodes that are down, or see flightd cluster abandon",
					counted(int64(status.Unavailable), "slot"))
			case status.Damaged > 0:
				return errors.New("some damage has no sound copy to heal from; the nodes' logs name it")
			}
			return nil
		})
	}
	out.addFlags(cmd)
	conn.addFlags(cmd)
	return cmd
}
