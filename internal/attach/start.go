package attach

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/fault"
)

const (
	// readyMarker is what a new server writes to its standard error in place of an error.
	readyMarker = "\x00ready\n"
	// maxStarts bounds the servers that are started for one lease. More than one is needed
	// only if a server exits between its start and the attach.
	maxStarts = 5
	// maxLogBytes is the size above which a start empties the log.
	maxLogBytes = 8 << 20
)

// StartError is the failure of a server to start.
type StartError struct {
	// ExitCode is -1 if a signal ended the server.
	ExitCode int
	Message  string
}

func (e *StartError) Error() string { return e.Message }

// DialOrStart is Dial, but if no server is running it runs this executable with
// serverArguments, as a server that calls SignalReady.
func DialOrStart(ctx context.Context, paths Paths, serverArguments ...string) (*Lease, error) {
	for starts := 0; ; starts++ {
		lease, err := Dial(ctx, paths)
		if !errors.Is(err, ErrNoServer) {
			return lease, err
		}
		if starts == maxStarts {
			return nil, fault.Unavailable.Errorf("the server exited right after each of %d starts; see %s", starts, paths.Log())
		}
		if err := startServer(ctx, paths, serverArguments); err != nil {
			return nil, err
		}
	}
}

func startServer(ctx context.Context, paths Paths, arguments []string) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	// In its own session, the server gets no signal from the caller's terminal. It holds
	// neither the caller's working directory nor its pipes.
	server := exec.Command(executable, arguments...)
	server.Dir, server.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	server.Env = append(os.Environ(), "FLIGHTD_RUNTIME_DIR="+paths.runtimeParent())
	setCloseOnExec()
	stderr, err := server.StderrPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = stderr.Close() })()
	output, err := io.ReadAll(stderr)
	if err != nil || bytes.Contains(output, []byte(readyMarker)) {
		go func() { _ = server.Wait() }()
		return context.Cause(ctx)
	}
	exit := server.Wait()
	message := strings.TrimPrefix(strings.TrimSpace(string(output)), "flightd: ")
	if message == "" {
		message = fmt.Sprintf("the server exited during its start (%v); see %s", exit, paths.Log())
	}
	return &StartError{server.ProcessState.ExitCode(), message}
}

// setCloseOnExec covers the descriptors that this process inherited, such as a shell's
// "3>&1". Those that Go opens have the flag already.
func setCloseOnExec() {
	paths, _ := filepath.Glob("/dev/fd/*") // it fails only for a malformed pattern
	for _, path := range paths {
		if fd, err := strconv.Atoi(filepath.Base(path)); err == nil && fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}

// OpenLog opens the embedded server's log for appending.
func OpenLog(paths Paths) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(paths.Log()); err == nil && info.Size() > maxLogBytes {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(paths.Log(), flags, 0o600)
}

// SignalReady tells DialOrStart to attach, and makes log the standard error, so that it
// gets the report of a crash.
func SignalReady(log *os.File) error {
	signal.Ignore(syscall.SIGPIPE) // the parent may have been interrupted, while others wait to attach
	_, _ = os.Stderr.WriteString(readyMarker)
	return unix.Dup2(int(log.Fd()), unix.Stderr)
}
