package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/internal/check"
	"github.com/flightd/flightd/internal/pmem"
)

func init() { register(newCheck) }

func newCheck() *cobra.Command {
	var (
		data   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "check --data DIR",
		GroupID: groupServer,
		Short:   "Verify every checksum in a data directory",
		Long: `Read all of a data directory or a backup, and exit with 1 if any of it is
damaged. Nothing is changed. Stop the server first; to check a running one, take
a backup, which is checked as it arrives.`,
		Example: "  flightd check --data ./data",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if data == "" {
				return usagef("--data must name a directory")
			}
			err := checkDir(cmd, data, asJSON)
			if errors.Is(err, pmem.ErrLocked) {
				return fmt.Errorf("%w; stop the server, or use flightd backup", err)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the data directory `DIR`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each dataset")
	return cmd
}

// checkDir prints what it finds of each dataset, and fails if any is damaged.
func checkDir(cmd *cobra.Command, path string, asJSON bool) error {
	dir, err := openUnusedDirectory(cmd.Context(), path)
	if err != nil {
		return err
	}
	bar := newProgress(cmd, "checking", "")
	datasets, err := check.Dir(cmd.Context(), dir, func(bytes int64) { bar.set(bytes, -1) })
	bar.clear()
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	var out strings.Builder
	var damaged, bytes int64
	for _, d := range datasets {
		bytes += d.Bytes
		state := "ok"
		if len(d.Damage) > 0 {
			state, damaged = "DAMAGED", damaged+1
		}
		if asJSON {
			err = errors.Join(err, printJSON(&out, d))
			continue
		}
		fmt.Fprintf(&out, "%-7s  %-8s  %s\n", state, d.Kind, printable(d.Name))
		for _, damage := range d.Damage {
			fmt.Fprintf(&out, "         %s\n", printable(damage))
		}
	}
	all := counted(int64(len(datasets)), "dataset")
	if damaged == 0 && !asJSON {
		fmt.Fprintf(&out, "%s: no damage in %s, with %s of segments\n", path, all, humanBytes(bytes))
	}
	if _, failure := fmt.Fprint(cmd.OutOrStdout(), out.String()); damaged == 0 {
		return errors.Join(err, failure)
	}
	return fmt.Errorf("%s: damage in %d of %s", path, damaged, all)
}
