package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// listenUnix listens on a socket that only those who may read the data
// directory can connect to.
func (c *Config) listenUnix() (net.Listener, error) {
	path := c.Socket
	if abandoned(path) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	// Linux gives the path the socket's own mode, so that nobody connects before
	// restrict, whatever the umask. Other systems refuse the call.
	private := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) { _ = unix.Fchmod(int(fd), 0o600) })
	}}
	listener, err := private.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err := c.restrict(path); err != nil {
		return nil, errors.Join(fmt.Errorf("--socket: %w", err), listener.Close())
	}
	return listener, nil
}

// abandoned reports whether path is a socket left by a server that was killed.
func abandoned(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close() // nothing was written
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (c *Config) restrict(path string) error {
	if c.Dir.Group == "" {
		return os.Chmod(path, 0o600)
	}
	var data unix.Stat_t // the directory has been given the group
	if err := unix.Stat(c.Data, &data); err != nil {
		return err
	}
	if err := os.Chown(path, -1, int(data.Gid)); err != nil {
		return err
	}
	return os.Chmod(path, 0o660)
}
