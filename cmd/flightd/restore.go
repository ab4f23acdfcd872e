package main

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/internal/daemon"
	"github.com/flightd/flightd/internal/store"
)

func init() { register(newRestore) }

func newRestore() *cobra.Command {
	var t transfer
	cmd := &cobra.Command{
		Use:     "restore DIR [NAME...]",
		GroupID: groupServer,
		Short:   "Load a backup into a running server or cluster",
		Long: `Load the named datasets of a backup, or all, with their ids, versions and
tags. Each dataset appears only when it is whole, and the backup is not changed.`,
		Example: `  flightd restore /backups/monday --server node1:8815
  flightd restore /backups/monday labels --as labels-monday`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkIsBackup(cmd.Context(), args[0]); err != nil {
				return err
			}
			// Other users of this host can reach the port, but lack the token.
			var source connection
			source.options.Token = rand.Text()
			config := daemon.Config{Data: args[0], Credentials: "read:" + source.options.Token}
			config.Dir.ReadOnly, config.Store.ManualSweep = true, true
			return withServer(config, func(address string) error {
				source.server = address
				return t.run(cmd, "restored", args[1:], func() connection { return source })
			})
		},
	}
	t.addFlags(cmd)
	return cmd
}

func checkIsBackup(ctx context.Context, path string) error {
	dir, err := openUnusedDirectory(ctx, path)
	if err != nil {
		return err
	}
	cluster, err := store.ClusterOf(dir)
	if err != nil {
		err = errors.Join(errors.New("this is not a backup, or is one that did not finish"), err)
	} else if cluster != "" {
		err = errors.New("this is the directory of one node of a cluster, not a backup")
	}
	return errors.Join(err, dir.Close())
}
