package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/internal/attach"
	"github.com/flightd/flightd/internal/daemon"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/version"
)

func init() {
	register(newStartEmbedded)
	register(newServeEmbedded)
}

// A dataDirectory holds the flags that lead to the server of a directory on this host.
type dataDirectory struct {
	path     string
	readOnly bool
}

func (d *dataDirectory) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.path, "data", "", "use the data directory `DIR` in place of a server's address")
	cmd.Flags().BoolVar(&d.readOnly, "read-only", false, "with --data, take no lock and write nothing")
	_ = cmd.MarkFlagDirname("data") // it fails only for a missing flag
}

// attach takes a lease on the directory's server, and starts one if none is running.
// Without create, it makes no data directory of a path that has other files or is missing.
func (d *dataDirectory) attach(ctx context.Context, create bool) (_ *attach.Lease, err error) {
	defer func() { err = classifyStartError(err) }()
	if d.path == "" {
		return nil, usagef("--data must name a directory")
	}
	path, err := filepath.Abs(d.path)
	if err != nil {
		return nil, err
	}
	if create && !d.readOnly {
		if err := pmem.MakeDir(path); err != nil {
			return nil, err
		}
	}
	paths, err := attach.FindPaths(path, d.readOnly)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(path, store.FormatFile)); !create && errors.Is(err, fs.ErrNotExist) {
		if entries, _ := os.ReadDir(path); len(entries) > 0 {
			return nil, fault.NotFound.Errorf("%s is not a data directory: it has no %s file", path, store.FormatFile)
		}
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	lease, err := attach.DialOrStart(ctx, paths, "serve-embedded", "--data="+path, "--read-only="+strconv.FormatBool(d.readOnly))
	if err != nil {
		return nil, err
	}
	if err := version.Check(fmt.Sprintf("the server of %s (process %d)", path, lease.PID), lease.Version, "this program"); err != nil {
		return nil, errors.Join(err, lease.Close())
	}
	return lease, nil
}

// classifyStartError gives an exit code to the failure to open a data directory.
func classifyStartError(err error) error {
	if failed, ok := errors.AsType[*attach.StartError](err); ok {
		message, _, _ := strings.Cut(failed.Message, "\nUsage: ")
		return exitError{max(failed.ExitCode, exitFailure), errors.New(message)}
	}
	switch {
	case errors.Is(err, pmem.ErrLocked):
		return exitError{exitUnavailable, fmt.Errorf("%w, to which this process cannot attach. If that is a server of another host, "+
			"container or user, use its address with flightd.connect or --server; to read beside it, use read_only=True or --read-only", err)}
	case errors.Is(err, syscall.EROFS), errors.Is(err, fs.ErrPermission):
		return exitError{exitDenied, fmt.Errorf("%w; a directory that can only be read needs read_only=True or --read-only", err)}
	case errors.Is(err, fault.Invalid):
		return exitError{exitUsage, err}
	case errors.Is(err, fault.NotFound):
		return exitError{exitNotFound, err}
	case errors.Is(err, fault.Unavailable):
		return exitError{exitUnavailable, err}
	}
	return err
}

// openUnusedDirectory opens a data directory for reading, and keeps writers out. It stops an
// embedded server that is only waiting for its idle timeout.
func openUnusedDirectory(ctx context.Context, path string) (*pmem.Dir, error) {
	dir, lockErr := pmem.Open(path, pmem.Options{ReadOnly: true})
	if !errors.Is(lockErr, pmem.ErrLocked) {
		return dir, lockErr
	}
	if paths, err := attach.FindPaths(path, false); err == nil {
		if running, _ := attach.StopIdle(ctx, paths); running != nil {
			return nil, fmt.Errorf("%w: %s", lockErr, running)
		}
	}
	return pmem.Open(path, pmem.Options{ReadOnly: true})
}

// newStartEmbedded is what flightd.open runs. The server that it starts is no child of
// the Python process, which therefore neither waits for it nor kills it with its workers.
func newStartEmbedded() *cobra.Command {
	var data dataDirectory
	var create bool
	cmd := &cobra.Command{
		Use:    "start-embedded --data DIR",
		Short:  "Start the embedded server of a data directory, unless a server is running",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			lease, err := data.attach(cmd.Context(), create)
			if err != nil {
				return err
			}
			return lease.Close()
		},
	}
	data.addFlags(cmd)
	cmd.Flags().BoolVar(&create, "create", false, "create the data directory if it is missing")
	return cmd
}

// newServeEmbedded has only the flags of limits, so that no FLIGHTD_ variable that was
// meant for serve can open a port.
func newServeEmbedded() *cobra.Command {
	var data dataDirectory
	var logLevel slog.Level
	config := daemon.Config{Embedded: true}
	cmd := &cobra.Command{
		Use:    "serve-embedded --data DIR",
		Short:  "Serve a data directory to this user's processes, until none is attached",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			paths, err := attach.FindPaths(data.path, data.readOnly)
			if err != nil {
				return classifyStartError(err)
			}
			log, err := attach.OpenLog(paths)
			if err != nil {
				return err
			}
			defer func() { _ = log.Close() }()
			config.Data, config.Logger = data.path, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: logLevel}))
			config.Dir.ReadOnly, config.Dir.NoLock = data.readOnly, data.readOnly
			config.Service.LogPath = paths.Log()
			debug.SetTraceback("all")
			d, err := daemon.Start(config)
			if errors.Is(err, attach.ErrRunning) {
				return attach.SignalReady(log)
			} else if err != nil {
				config.Logger.Error("start failed", "data", data.path, "error", err)
				return classifyStartError(err)
			}
			return errors.Join(attach.SignalReady(log), d.Wait(cmd.Context()))
		},
	}
	data.addFlags(cmd)
	cmd.Flags().TextVar(&logLevel, "log-level", slog.LevelInfo, "log from this `LEVEL`")
	addLimitFlags(cmd.Flags(), &config)
	return cmd
}
