package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/protocol"
)

func init() {
	register(newVersions)
	register(newTag)
	register(newUntag)
	register(newRollback)
	register(newPurge)
}

// onDataset completes a command that acts on one dataset, and prints a result.
func onDataset(cmd *cobra.Command, act func(ctx context.Context, c *client.Client, args []string) (result any, text string, err error)) *cobra.Command {
	var conn connection
	var out output
	cmd.GroupID = groupData
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
			result, text, err := act(ctx, c, args)
			if err != nil {
				return err
			}
			return out.print(cmd, result, text)
		})
	}
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames("", 0, 1)
	return cmd
}

// versionOf returns the version that a number or a tag stands for. No tag is a number.
func versionOf(ctx context.Context, c *client.Client, name, which string) (int64, error) {
	if version, err := strconv.ParseInt(which, 10, 64); err == nil {
		return version, nil
	}
	var d client.Description
	err := c.Action(ctx, "describe", protocol.Dataset{Name: name, Tag: which}, &d)
	return d.Version, err
}

func newVersions() *cobra.Command {
	cmd := &cobra.Command{Use: "versions NAME", Short: "List the versions of a table or an array that can be read", Args: cobra.ExactArgs(1)}
	return onDataset(cmd, func(ctx context.Context, c *client.Client, args []string) (any, string, error) {
		versions, err := c.Versions(ctx, args[0])
		g := newGrid("version>", "committed", "tags")
		for _, v := range versions {
			committed := ""
			if !v.Time.IsZero() {
				committed = v.Time.Local().Format(time.DateTime)
			}
			g.add(strconv.FormatInt(v.Version, 10), committed, strings.Join(v.Tags, ", "))
		}
		return versions, g.render(cmd.OutOrStdout()), err
	})
}

func newTag() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tag NAME TAG [VERSION]", Short: "Keep a version of a table or an array",
		Example: "  flightd tag corpus run-17", Args: cobra.RangeArgs(2, 3),
	}
	overwrite := cmd.Flags().Bool("overwrite", false, "move the tag from another version")
	return onDataset(cmd, func(ctx context.Context, c *client.Client, args []string) (any, string, error) {
		version, err := versionOf(ctx, c, args[0], append(args, "0")[2])
		if err == nil {
			version, err = c.Tag(ctx, args[0], args[1], version, *overwrite)
		}
		return map[string]any{"tag": args[1], "version": version}, fmt.Sprintf("tagged version %d of %q as %q\n", version, args[0], args[1]), err
	})
}

func newUntag() *cobra.Command {
	cmd := &cobra.Command{Use: "untag NAME TAG", Short: "Remove a tag", Args: cobra.ExactArgs(2)}
	return onDataset(cmd, func(ctx context.Context, c *client.Client, args []string) (any, string, error) {
		return map[string]string{"untagged": args[1]}, fmt.Sprintf("removed the tag %q\n", args[1]), c.Untag(ctx, args[0], args[1])
	})
}

func newRollback() *cobra.Command {
	cmd := &cobra.Command{Use: "rollback NAME VERSION|TAG", Short: "Commit an earlier version's contents as a new version", Args: cobra.ExactArgs(2)}
	return onDataset(cmd, func(ctx context.Context, c *client.Client, args []string) (any, string, error) {
		from, err := versionOf(ctx, c, args[0], args[1])
		if err != nil {
			return nil, "", err
		}
		version, err := c.Restore(ctx, args[0], from, client.Guard{})
		return map[string]int64{"version": version}, fmt.Sprintf("version %d of %q holds what version %d did\n", version, args[0], from), err
	})
}

func newPurge() *cobra.Command {
	cmd := &cobra.Command{Use: "purge NAME", Short: "End the untagged earlier versions, and erase deleted values", Args: cobra.ExactArgs(1)}
	return onDataset(cmd, func(ctx context.Context, c *client.Client, args []string) (any, string, error) {
		tags, err := c.Purge(ctx, args[0])
		text := fmt.Sprintf("purged %q\n", args[0])
		if len(tags) > 0 {
			text += fmt.Sprintf("earlier values are still held by the tags %q\n", tags)
		}
		return map[string][]string{"held_by": tags}, text, err
	})
}
