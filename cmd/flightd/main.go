// Command flightd is the flightd server and its command-line client.
//
// Each command lives in a file of its own and adds itself with register.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/internal/version"
)

// Exit codes. A signal gives 128 plus its number, as in a shell.
const (
	exitFailure = 1
	exitUsage   = 2
)

// The headings under which help lists the commands.
const (
	groupData   = "data"
	groupJobs   = "jobs"
	groupServer = "server"
)

var commands []func() *cobra.Command

// register adds a top-level command. It takes a constructor so that no flag
// value outlives one run.
func register(newCommand func() *cobra.Command) { commands = append(commands, newCommand) }

// An exitError ends the program with a code other than exitFailure.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

// usagef reports a mistake in the command line.
func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		s := <-signals
		signal.Stop(signals) // a second signal kills at once
		cancel(exitError{128 + int(s.(syscall.Signal)), errors.New("interrupted")})
	}()
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run executes one command line and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	stdout, stderr = escapeIfTerminal(stdout), &escapingWriter{raw: stderr}
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before a command starts is a fault in the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(applyEnvironment(cmd), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	exit := exitError{code: exitFailure}
	if !errors.As(err, &exit) && !started {
		exit.code = exitUsage
	}
	_, _ = fmt.Fprintf(stderr, "flightd: %v\n", err)
	if exit.code == exitUsage {
		_, _ = fmt.Fprintf(stderr, "Usage: %s\nRun '%s --help' for more.\n", cmd.UseLine(), cmd.CommandPath())
	}
	return exit.code
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "flightd",
		Short: "An Arrow Flight server for tables, sketches and arrays",
		Long: `flightd keeps tables, HyperLogLog sketches and chunked arrays in mapped files
and serves them over Apache Arrow Flight. Start with "flightd demo".

Every flag can be set in the environment: --some-flag is FLIGHTD_SOME_FLAG.`,
		Version:       version.Current,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddGroup(
		&cobra.Group{ID: groupData, Title: "Datasets:"},
		&cobra.Group{ID: groupJobs, Title: "Jobs:"},
		&cobra.Group{ID: groupServer, Title: "Running a server:"},
	)
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	return root
}
