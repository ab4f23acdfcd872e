package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/flightd/flightd/internal/daemon"
)

// withEmbedded runs work against a server of its own, on a free loopback port
// and a directory that is removed afterwards.
func withEmbedded(work func(address string) error) (err error) {
	dir, err := os.MkdirTemp("", "flightd-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return withServer(daemon.Config{Data: dir}, work)
}

// withServer runs work against a server on a free loopback port.
func withServer(config daemon.Config, work func(address string) error) error {
	config.Listen = "127.0.0.1:0"
	config.Logger = slog.New(slog.DiscardHandler)
	d, err := daemon.Start(config)
	if err != nil {
		return err
	}
	err = work(d.Addr().String())
	stopped, stop := context.WithCancel(context.Background())
	stop()
	return errors.Join(err, d.Wait(stopped))
}
