package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// applyEnvironment gives each flag that the command line left out the value
// of its FLIGHTD_ variable, if that is set and not empty.
func applyEnvironment(cmd *cobra.Command) error {
	var errs []error
	// A client command has either --server or --data. The command line decides which, and
	// else FLIGHTD_SERVER, since FLIGHTD_DATA may have been set for serve.
	var ignored []string
	if server := cmd.Flags().Lookup("server"); server != nil {
		switch data := cmd.Flags().Lookup("data"); {
		case data.Changed && data.Value.String() == "":
			return errors.New("--data must name a directory")
		case data.Changed:
			ignored = []string{"server"}
		case server.Changed || os.Getenv("FLIGHTD_SERVER") != "" || os.Getenv("FLIGHTD_DATA") == "":
			ignored = []string{"data", "read-only"}
		}
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		name := "FLIGHTD_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value := os.Getenv(name)
		if f.Changed || value == "" || slices.Contains(ignored, f.Name) {
			return
		}
		if err := cmd.Flags().Set(f.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	})
	return errors.Join(errs...)
}
