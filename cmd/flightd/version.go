package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/internal/version"
)

func init() { register(newVersion) }

func newVersion() *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of this program",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return out.print(cmd, map[string]string{"version": version.Current, "go": runtime.Version(), "platform": platform},
				fmt.Sprintln("flightd", version.Current, runtime.Version(), platform))
		},
	}
	out.addFlags(cmd)
	return cmd
}
