package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/access"
)

// Exit codes for what a server answers.
const (
	exitNotFound    = 3
	exitExists      = 4
	exitDenied      = 5
	exitUnavailable = 6
	exitConflict    = 7
)

// The kinds of dataset.
const (
	kindTable    = "table"
	kindSketches = "sketches"
	kindArray    = "array"
)

// creatingCommands can bring data into an empty server. Only they create a missing --data,
// so that a mistyped path does not pass for an empty directory.
var creatingCommands = []string{"put", "add", "anf", "restore", "import"}

// A connection holds the flags that lead to a server.
type connection struct {
	server        string
	data          dataDirectory
	options       client.Options
	ca, cert, key string
	timeout       time.Duration
}

func (c *connection) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&c.server, "server", "s", "127.0.0.1:8815", "the server's `address`: HOST:PORT, grpc+tls://HOST:PORT or grpc+unix://PATH")
	c.data.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("server", "data")
	f.StringVar(&c.options.Token, "token", "", "a bearer token (better set as FLIGHTD_TOKEN)")
	f.StringVar(&c.options.User, "user", "", "a user name")
	f.StringVar(&c.options.Password, "password", "", "the user's password (better set as FLIGHTD_PASSWORD)")
	f.StringVar(&c.ca, "tls-ca", "", "use TLS, and trust the authority in this PEM `file`")
	f.StringVar(&c.cert, "tls-client-cert", "", "use TLS, and present the certificate in this PEM `file`")
	f.StringVar(&c.key, "tls-client-key", "", "the PEM `file` with that certificate's key")
	f.DurationVar(&c.timeout, "timeout", 0, "give up after this long, such as 30s")
	cmd.MarkFlagsRequiredTogether("tls-client-cert", "tls-client-key")
}

// run calls work with a client, and gives its error an exit code. Meanwhile
// cmd.Context() is ctx.
func (c *connection) run(cmd *cobra.Command, work func(ctx context.Context, c *client.Client) error) (err error) {
	if c.data.readOnly && c.data.path == "" {
		return usagef("--read-only needs --data")
	}
	if c.ca != "" || c.cert != "" {
		if c.options.TLS, err = access.ClientTLS(c.ca, c.cert, c.key, slog.New(slog.DiscardHandler)); err != nil {
			return err
		}
	}
	if c.timeout > 0 {
		ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
		defer cancel()
		cmd.SetContext(ctx)
	}
	if c.data.path != "" {
		lease, err := c.data.attach(cmd.Context(), slices.Contains(creatingCommands, cmd.Name()))
		if err != nil {
			return c.classify(err)
		}
		defer func() { _ = lease.Close() }()
		c.server = "grpc+unix://" + lease.Socket
	}
	server, err := client.Dial(c.server, c.options)
	if err != nil {
		return usagef("%w", err)
	}
	defer server.Close()
	return c.classify(work(cmd.Context(), server))
}

func (c *connection) classify(err error) error {
	_, dialing, unreached := strings.Cut(fmt.Sprint(err), "Error while dialing: ")
	switch {
	case errors.Is(err, client.ErrNotFound):
		return exitError{exitNotFound, err}
	case errors.Is(err, client.ErrExists):
		return exitError{exitExists, fmt.Errorf("%w; --overwrite replaces it", err)}
	case errors.Is(err, client.ErrConflict):
		return exitError{exitConflict, err}
	case errors.Is(err, client.ErrUnauthenticated):
		return exitError{exitDenied, fmt.Errorf("%w; set FLIGHTD_TOKEN, or FLIGHTD_USER and FLIGHTD_PASSWORD", err)}
	case errors.Is(err, client.ErrDenied):
		return exitError{exitDenied, err}
	case errors.Is(err, context.DeadlineExceeded):
		return exitError{exitUnavailable, fmt.Errorf("gave up after the --timeout of %v", c.timeout)}
	case errors.Is(err, client.ErrUnavailable) && unreached:
		return exitError{exitUnavailable, fmt.Errorf("cannot reach the server: %s; pass --data DIR or --server, or start a server with 'flightd serve --data DIR'",
			strings.TrimSuffix(dialing, `"`))}
	case errors.Is(err, client.ErrUnavailable):
		return exitError{exitUnavailable, err}
	}
	return err
}

// completeNames completes the arguments from first to last with the names of
// datasets of a kind ("" for any), and leaves others to the shell as files.
func (c *connection) completeNames(kind string, first, last int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) < first || len(args) > last {
			return nil, cobra.ShellCompDirectiveDefault
		}
		_ = applyEnvironment(cmd) // completion has nowhere to report an error
		c.timeout = 2 * time.Second
		_ = c.run(cmd, func(ctx context.Context, c *client.Client) error {
			datasets, err := c.List(ctx)
			for _, d := range datasets {
				if strings.HasPrefix(d.Name, prefix) && (kind == "" || d.Kind == kind) {
					names = append(names, cobra.CompletionWithDesc(d.Name, d.Kind))
				}
			}
			return err
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
