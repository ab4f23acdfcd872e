package attach

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/flightd/flightd/internal/fault"
)

const (
	// maxSocketPath is the limit on macOS. Linux allows 107 bytes.
	maxSocketPath = 103
	// socketIDLength is the number of random characters in the name of a Flight socket.
	socketIDLength = 8
)

// Paths names the runtime files of the server of one data directory.
type Paths struct{ prefix string }

// FindPaths returns the paths for an existing data directory, and creates the runtime
// directory if it is missing. A read-only server has other paths than the writer.
func FindPaths(dataDirectory string, readOnly bool) (Paths, error) {
	info, err := os.Stat(dataDirectory)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Paths{}, fault.NotFound.Errorf("data directory %s does not exist", dataDirectory)
	case err != nil:
		return Paths{}, err
	case !info.IsDir():
		return Paths{}, fault.Invalid.Errorf("data directory %s is not a directory", dataDirectory)
	}
	runtimeDirectory, err := makeRuntimeDirectory()
	if err != nil {
		return Paths{}, fmt.Errorf("cannot create the runtime directory: %w; set FLIGHTD_RUNTIME_DIR to a writable directory", err)
	}
	stat, mode := info.Sys().(*syscall.Stat_t), "rw"
	if readOnly {
		mode = "ro"
	}
	prefix := filepath.Join(runtimeDirectory, fmt.Sprintf("%x-%x-%s", uint32(stat.Dev), stat.Ino, mode))
	if len(prefix)+1+socketIDLength > maxSocketPath {
		return Paths{}, fault.Invalid.Errorf("a socket path in %s would exceed %d bytes; set FLIGHTD_RUNTIME_DIR to a shorter path", runtimeDirectory, maxSocketPath)
	}
	return Paths{prefix}, nil
}

// makeRuntimeDirectory returns the first of flightd-UID-0, flightd-UID-1, ... that is a
// directory which only this user can enter. A name that another user has taken is skipped.
//
// TMPDIR is not used: it differs between a user's shells, notebooks and batch jobs.
func makeRuntimeDirectory() (string, error) {
	parent, err := filepath.Abs(cmp.Or(os.Getenv("FLIGHTD_RUNTIME_DIR"), "/tmp"))
	if err != nil {
		return "", err
	}
	for index := 0; ; index++ {
		path := filepath.Join(parent, fmt.Sprintf("flightd-%d-%d", os.Geteuid(), index))
		mkdirErr := os.Mkdir(path, 0o700)
		if mkdirErr != nil && !errors.Is(mkdirErr, fs.ErrExist) {
			return "", mkdirErr
		}
		info, err := os.Lstat(path)
		if err != nil {
			return "", err
		}
		if info.IsDir() && info.Mode().Perm()&0o077 == 0 && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			return path, nil
		}
		if mkdirErr == nil {
			return "", errors.Join(fmt.Errorf("the filesystem of %s does not keep the owner and mode 0700", path), os.Remove(path))
		}
	}
}

// Log returns the path of the embedded server's log.
func (p Paths) Log() string { return p.prefix + ".log" }

func (p Paths) leaseSocket() string { return p.prefix + ".sock" }

// runtimeParent returns the absolute form of FLIGHTD_RUNTIME_DIR.
func (p Paths) runtimeParent() string { return filepath.Dir(filepath.Dir(p.prefix)) }
