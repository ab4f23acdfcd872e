package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/protocol"
)

func newClusterRecover() *cobra.Command {
	var (
		conn    connection
		out     output
		request protocol.Recover
	)
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild the catalog after etcd was restored or lost",
		Long: `Rebuild the catalog in etcd from the copies on the nodes' disks. Start etcd and
every node first. The command waits until the nodes have rejoined and caught up.
The exit code is 1 if something could not be brought back.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				var result protocol.Recovered
				stopProgress := printRecoveryProgress(ctx, c, cmd.ErrOrStderr())
				err := c.Action(ctx, "cluster.recover", request, &result)
				stopProgress()
				if err != nil {
					return err
				}
				var text strings.Builder
				text.WriteString("recovered " + counted(int64(result.Datasets), "dataset") + "\n")
				for _, uri := range result.Absent {
					fmt.Fprintf(&text, "node %s was absent; if it made the last commits, recover again on it when it returns\n", printable(uri))
				}
				for _, name := range result.Diverged {
					fmt.Fprintf(&text, "%s holds what was written on another line of history\n", printable(name))
				}
				if err := out.print(cmd, result, text.String()+describeLosses(cmd, result.Lost)); err != nil || len(result.Lost) == 0 {
					return err
				}
				return errors.New("the cluster is running, but not everything could be brought back")
			})
		},
	}
	cmd.Flags().BoolVar(&request.Force, "force", false, "go on without nodes that own slots and do not answer")
	out.addFlags(cmd)
	conn.addFlags(cmd)
	return cmd
}

// printRecoveryProgress polls the cluster's status, and prints each change to w until
// stop is called.
func printRecoveryProgress(ctx context.Context, c *client.Client, w io.Writer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		for previous := ""; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			line := "rebuilding the catalog" // cluster.status fails until that is done
			var status protocol.ClusterStatus
			if c.Action(ctx, "cluster.status", nil, &status) == nil {
				line = fmt.Sprintf("waiting for the nodes to catch up; stale replicas: %d", status.Stale)
			}
			if line != previous && ctx.Err() == nil {
				previous = line
				_, _ = fmt.Fprintln(w, line) // the recovery does not depend on its progress output
			}
		}
	})
	return func() {
		cancel()
		polling.Wait()
	}
}

func newClusterAbandon() *cobra.Command {
	var (
		conn    connection
		out     output
		request protocol.Abandon
	)
	cmd := &cobra.Command{
		Use:   "abandon [SLOT...]",
		Short: "Give up the slots whose copies are all gone",
		Long: `List what is lost with the unavailable slots, or with the given ones. With
--confirm, also give them to live nodes, so that the cluster takes writes again.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, arg := range args {
				slot, err := strconv.Atoi(arg)
				if err != nil {
					return usagef("a slot is a number, not %q", arg)
				}
				request.Slots = append(request.Slots, slot)
			}
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				var result protocol.Abandoned
				if err := c.Action(ctx, "cluster.abandon", request, &result); err != nil {
					return err
				}
				slots := strings.Trim(fmt.Sprint(result.Slots), "[]")
				text := "no slot is unavailable\n"
				if result.Done {
					text = "abandoned slots " + slots + "\n"
				} else if len(result.Slots) > 0 {
					text = "nothing was changed; to give these up, run: flightd cluster abandon --confirm " + slots + "\n"
				}
				return out.print(cmd, result, describeLosses(cmd, result.Lost)+text)
			})
		},
	}
	cmd.Flags().BoolVar(&request.Confirm, "confirm", false, "give the slots up")
	out.addFlags(cmd)
	conn.addFlags(cmd)
	return cmd
}

func describeLosses(cmd *cobra.Command, losses []protocol.Loss) string {
	if len(losses) == 0 {
		return "nothing is lost\n"
	}
	g := newGrid("dataset", "kind", "lost")
	for _, loss := range losses {
		g.add(printable(loss.Name), loss.Kind, printable(loss.What))
	}
	return g.render(cmd.OutOrStdout())
}
