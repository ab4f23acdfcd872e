package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"time"
	_ "time/tzdata"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/cluster"
	"github.com/flightd/flightd/internal/daemon"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/store"
)

func init() { register(newServe) }

func newServe() *cobra.Command {
	var (
		config    = daemon.Config{Attachable: true}
		logLevel  slog.Level
		logFormat string
	)
	cmd := &cobra.Command{
		Use:     "serve --data DIR",
		GroupID: groupServer,
		Short:   "Serve a data directory",
		Long: `Serve a data directory, creating it if need be, until SIGTERM or SIGINT.

Credentials come from --credentials-file or from FLIGHTD_CREDENTIALS, as entries
separated by white space: read:TOKEN, write:TOKEN, read:USER:PASSWORD or
write:USER:PASSWORD. Without any, every caller may do everything.`,
		Example: `  flightd serve --data ./data
  flightd serve --data /var/lib/flightd --listen :8815 \
      --tls-cert cert.pem --tls-key key.pem --credentials-file credentials`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Data == "" {
				return usagef("--data must name a directory")
			}
			if config.Logger, err = newLogger(cmd.ErrOrStderr(), logFormat, logLevel); err != nil {
				return err
			}
			// These have no flag, because other users can read a command line.
			config.Credentials, config.Cluster.EtcdPassword = os.Getenv("FLIGHTD_CREDENTIALS"), os.Getenv("FLIGHTD_ETCD_PASSWORD")
			config.Cluster.Etcd = slices.DeleteFunc(config.Cluster.Etcd, func(urls string) bool { return urls == "" })
			config.Dir.NoLock = config.Dir.ReadOnly
			// Go ends a crash with exit code 2, which supervisors take for a mistake in the flags.
			debug.SetTraceback("crash")
			d, err := daemon.Start(config)
			if errors.Is(err, fault.Invalid) {
				return exitError{exitUsage, err}
			} else if err != nil {
				return err
			}
			if err := d.Wait(cmd.Context()); err != nil {
				config.Logger.Error("stopped", "error", err) // run would report only the signal
				return err
			}
			return nil
		},
	}

	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&config.Data, "data", "", "the data directory `DIR`")
	f.BoolVar(&config.Dir.ReadOnly, "read-only", false, "take no lock and write nothing, so that other servers can use the directory too")
	f.BoolVar(&config.Dir.RequireDAX, "require-dax", false, "refuse to start unless the directory is on persistent memory")
	f.StringVar(&config.Dir.Group, "group", "", "let this `GROUP` read the files and use the Unix socket")
	f.StringArrayVar(&config.Mounts, "mount", nil, "serve the varlen array in a directory as a read-only table, given as `NAME=DIR`; may be repeated")
	f.StringVar(&config.Listen, "listen", "127.0.0.1:8815", "serve Flight on `HOST:PORT`")
	f.StringVar(&config.Socket, "socket", "", "serve it also on a Unix socket at `PATH`, without TLS")
	f.StringVar(&config.Advertise, "advertise", "", "the `URI` at which others reach this server, such as grpc://HOST:PORT")
	f.StringVar(&config.CredentialsFile, "credentials-file", "", "accept the credentials in `FILE`")
	f.StringVar(&config.TLSCert, "tls-cert", "", "serve TLS with the certificate chain in `FILE`")
	f.StringVar(&config.TLSKey, "tls-key", "", "the `FILE` with that certificate's key")
	f.StringVar(&config.TLSClientCA, "tls-client-ca", "", "require client certificates signed by an authority in `FILE`")
	f.BoolVar(&config.Insecure, "insecure", false, "allow listening beyond loopback without TLS and credentials")
	f.StringVar(&config.Metrics, "metrics", "", "serve /metrics, /healthz and /debug/pprof on `HOST:PORT`")
	f.TextVar(&logLevel, "log-level", slog.LevelInfo, "log from this `LEVEL`: debug (every call), info, warn or error")
	f.StringVar(&logFormat, "log-format", "text", "log in this `FORMAT`: text or json")
	addLimitFlags(f, &config)
	addClusterFlags(f, &config)
	return cmd
}

func addLimitFlags(f *pflag.FlagSet, c *daemon.Config) {
	l := &c.Service.Limits
	f.Var(sizeFlag(&c.MaxMemory, 0), "max-memory", "the heap of everything together, which sets the next five and --max-calls (default: half of the cgroup's or machine's memory)")
	f.Var(sizeFlag(&c.Engine.MemoryLimit, 0), "memory-limit", "the heap that computations share")
	f.Var(sizeFlag(&c.SketchMemory, 0), "sketch-memory", "the recent writes at which a sketch set starts a checkpoint (default: half of what all sets share)")
	f.Var(sizeFlag(&l.MaxMessage, 0), "max-message", "the largest message accepted")
	f.Var(sizeFlag(&l.IPC.MaxDecoded, 0), "max-decoded", "the largest batch accepted, once decompressed")
	f.Var(sizeFlag(&l.MaxUnanswered, 0), "max-unanswered", "the input that an exchange holds for a client that is not reading")
	f.Var(countFlag(&l.IPC.MaxDepth, arrowipc.DefaultMaxDepth), "max-depth", "the deepest nesting of types")
	f.Var(countFlag(&l.IPC.MaxFields, arrowipc.DefaultMaxFields), "max-fields", "the most columns in a schema, nested ones included")
	f.Var(countFlag(&l.MaxCalls, 0), "max-calls", "the most calls in progress")
	f.Var(durationFlag(&l.StallTimeout, service.DefaultStallTimeout), "stall-timeout", "end a call whose client neither sends nor reads for this long")
	f.Var(durationFlag(&c.Store.Retention, store.DefaultRetention), "retention", "keep a version this long after it was replaced or last read")
	f.Var(durationFlag(&c.Store.StageExpiry, store.DefaultStageExpiry), "stage-expiry", "discard a staged write that waits this long for its commit")
	f.Var(offFlag(&c.ScrubInterval, server.DefaultScrubInterval), "scrub-interval", "look for damage by reading everything once over this time, or never if off")
	f.Var(durationFlag(&c.DrainTimeout, 20*time.Second), "drain-timeout", "on shutdown, let calls finish for this long")
}

func addClusterFlags(f *pflag.FlagSet, c *daemon.Config) {
	// The parser of a slice would print a URL that it refuses, password and all.
	f.StringArrayVar(&c.Cluster.Etcd, "etcd", nil, "join the cluster whose catalog is in etcd at these `URLs`; needs --advertise")
	f.StringVar(&c.Cluster.EtcdUser, "etcd-user", "", "log in to etcd as `USER`, with the password in FLIGHTD_ETCD_PASSWORD")
	f.StringVar(&c.Cluster.Prefix, "etcd-prefix", cluster.DefaultPrefix, "the `PREFIX` of that cluster's keys")
	f.IntVar(&c.Cluster.Replicas, "replicas", 0, fmt.Sprintf("keep `N` copies of everything (default: the cluster's, or %d in a new one)", cluster.DefaultReplicas))
	f.IntVar(&c.Cluster.Slots, "slots", 0, fmt.Sprintf("spread data over `N` slots (default: the cluster's, or %d in a new one)", cluster.DefaultSlots))
	f.Var(durationFlag(&c.Cluster.Lease, cluster.DefaultLease), "lease", "go on without a node that is silent for this long")
	f.Var(offFlag(&c.Cluster.RepairAfter, cluster.DefaultRepairAfter), "repair-after", "restore copies that have been missing for this long, or never if off")
	f.StringVar(&c.TLSPeerCA, "tls-peer-ca", "", "trust other nodes and etcd by the authorities in `FILE` (default: --tls-client-ca)")
}

func newLogger(w io.Writer, format string, level slog.Level) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, usagef("--log-format %q must be text or json", format)
}
