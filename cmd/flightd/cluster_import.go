package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/migrate"
)

func newClusterImport() *cobra.Command {
	var t transfer
	cmd := &cobra.Command{
		Use:   "import SOURCE [NAME...]",
		Short: "Copy another server's datasets into the cluster",
		Long: `Copy the named datasets, or all, from the server at SOURCE to --server, with
their ids, versions and tags. Both servers get the same credentials and TLS
flags. Each dataset appears only when it is whole.`,
		Example: "  flightd cluster import old-host:8815 --server node1:8815",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.run(cmd, "imported", args[1:], func() connection { return connection{server: args[0], options: t.conn.options} })
		},
	}
	t.addFlags(cmd)
	return cmd
}

// A transfer copies datasets from another server to the one that the flags name.
type transfer struct {
	conn       connection
	out        output
	options    migrate.Options
	targetName string
}

func (t *transfer) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&t.options.Overwrite, "overwrite", false, "replace datasets of the same names")
	cmd.Flags().BoolVar(&t.options.Force, "force", false, "with --overwrite, replace them even if they have tags")
	cmd.Flags().StringVar(&t.targetName, "as", "", "give the one named dataset this `NAME` instead")
	t.out.addFlags(cmd)
	t.conn.addFlags(cmd)
}

// run calls from once the target's options have been read.
func (t *transfer) run(cmd *cobra.Command, done string, only []string, from func() connection) error {
	if t.targetName != "" && len(only) != 1 {
		return usagef("--as needs exactly one NAME, and %d were given", len(only))
	}
	return t.conn.run(cmd, func(ctx context.Context, target *client.Client) error {
		conn := from()
		source, err := client.Dial(conn.server, conn.options)
		if err != nil {
			return usagef("%w", err)
		}
		defer source.Close()
		groups, err := migrate.ListGroups(ctx, source, only)
		if err != nil {
			return fmt.Errorf("%s: %w", cmd.Flags().Arg(0), err)
		}
		var all []string
		for i := range groups {
			groups[i].Name = cmp.Or(t.targetName, groups[i].Name)
			all = append(all, groups[i].ListTargetNames()...)
		}
		for i := 0; i < len(all) && !t.options.Overwrite; i++ {
			if _, err := target.Describe(ctx, all[i]); err == nil {
				return fmt.Errorf("dataset %q %w", all[i], client.ErrExists)
			} else if !errors.Is(err, client.ErrNotFound) {
				return err
			}
		}
		if count, err := t.copyGroups(cmd, source, target, groups, len(all)); err != nil {
			return fmt.Errorf("%w (after %d of %d datasets)", err, count, len(all))
		}
		return t.out.print(cmd, map[string]any{done: append([]string{}, all...)}, done+" "+counted(int64(len(all)), "dataset")+"\n")
	})
}

// copyGroups returns the number of datasets that it has copied, out of total.
func (t *transfer) copyGroups(cmd *cobra.Command, source, target *client.Client, groups []migrate.Group, total int) (count int, err error) {
	bar := newProgress(cmd, "copying", "datasets")
	defer bar.clear()
	for _, g := range groups {
		results, err := migrate.Copy(cmd.Context(), source, target, g, t.options)
		if err != nil {
			return count, err
		}
		for _, r := range results {
			if r.ID != r.Source.ID {
				note(cmd, "dataset %q has the new id %s, because the server has the id %s for another dataset or other commits", r.Name, r.ID, r.Source.ID)
			} else if r.Version != r.Source.Version {
				note(cmd, "dataset %q has the contents of version %d as version %d, because the server has had later versions", r.Name, r.Source.Version, r.Version)
			}
		}
		count += len(g.Datasets)
		bar.set(int64(count), int64(total))
	}
	return count, nil
}
