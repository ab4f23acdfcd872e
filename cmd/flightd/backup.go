package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/backup"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
)

func init() { register(newBackup) }

func newBackup() *cobra.Command {
	var conn connection
	var base string
	cmd := &cobra.Command{
		Use:     "backup DIR",
		GroupID: groupServer,
		Short:   "Copy a running server's or cluster's data to a new directory",
		Long: `Copy the newest and the tagged versions of every durable dataset to a new or
empty directory on this host, and then check the copy. To get it back, serve it,
or load it with flightd restore.`,
		Example: `  flightd backup /backups/monday
  flightd backup /backups/tuesday --base /backups/monday
  flightd serve --data /backups/tuesday`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			bar := newProgress(cmd, "copying", "")
			err := conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				return copyServer(ctx, c, args[0], base, cmd.ErrOrStderr(), func(bytes int64) { bar.set(bytes, -1) })
			})
			if bar.clear(); err != nil {
				return err
			}
			cmd.SetContext(ctx) // without the copy's timeout
			return checkDir(cmd, args[0], false)
		},
	}
	cmd.Flags().StringVar(&base, "base", "", "fetch only the files that the earlier backup in `DIR` lacks, and share the rest with it")
	conn.addFlags(cmd)
	return cmd
}

func copyServer(ctx context.Context, c *client.Client, path, basePath string, notes io.Writer, progress func(int64)) (err error) {
	var request protocol.Backup
	var base *pmem.Dir
	if basePath != "" {
		if base, err = openUnusedDirectory(ctx, basePath); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, base.Close()) }()
		if request.Have, err = backup.Have(base); err != nil {
			return err
		}
	}
	reply, err := c.Get(ctx, protocol.BackupOp, request)
	if err != nil {
		return err
	}
	defer reply.Close()
	if names, ok := reply.Schema().Metadata().GetValue(protocol.BackupLeftOut); ok {
		for name := range strings.SplitSeq(names, "\n") {
			_, _ = fmt.Fprintf(notes, "table %q is published from varlen arrays, and is left out of the backup\n", name)
		}
	}
	dir, err := pmem.Open(path, pmem.Options{})
	if err != nil {
		return err
	}
	return errors.Join(backup.Write(dir, base, reply.All(), progress), dir.Close())
}
