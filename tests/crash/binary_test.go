package crash

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var buildDir string

func TestMain(m *testing.M) {
	m.Run()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
}

// binary is $FLIGHTD_BINARY, or a build of this checkout.
var binary = sync.OnceValue(func() string {
	if given := os.Getenv("FLIGHTD_BINARY"); given != "" {
		return given
	}
	buildDir = must(os.MkdirTemp("", "flightd"))
	path := filepath.Join(buildDir, "flightd")
	if out, err := exec.Command("go", "build", "-o", path, "../../cmd/flightd").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	return path
})

// flightd runs a command to its end, and returns its output and exit code.
func flightd(t *testing.T, args ...string) (string, int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary(), args...)
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		ok(t, err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

func expectExit(t *testing.T, code int, mentions []string, args ...string) {
	t.Helper()
	out, got := flightd(t, args...)
	for _, text := range mentions {
		if !strings.Contains(out, text) {
			t.Errorf("flightd %s does not mention %q:\n%s", args, text, out)
		}
	}
	if got != code {
		t.Fatalf("flightd %s exited with %d, want %d:\n%s", args, got, code, out)
	}
}

// process is a running flightd serve.
type process struct {
	*client
	address, metrics string
	// kill sends SIGKILL, and returns what the server logged once it was serving.
	kill func() string
}

var serving = regexp.MustCompile(`msg=serving.* address=(\S+).* metrics=(\S+)`)

func start(t *testing.T, data string) *process {
	t.Helper()
	args := []string{
		"serve", "--data", data, "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0",
		"--retention", "1ms", "--sketch-memory", fmt.Sprint(sketchMemory),
	}
	if os.Getenv("FLIGHTD_TEST_DAX") != "" {
		args = append(args, "--require-dax")
	}
	ctx, kill := context.WithCancel(t.Context())
	cmd := exec.CommandContext(ctx, binary(), args...)
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	ok(t, cmd.Start())
	var log strings.Builder
	p := &process{}
	for p.address == "" && lines.Scan() {
		if match := serving.FindStringSubmatch(lines.Text()); match != nil {
			p.address, p.metrics, p.client = match[1], match[2], dial(match[1])
		} else {
			log.WriteString(lines.Text() + "\n")
		}
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines.Scan() {
			log.WriteString(lines.Text() + "\n")
		}
	})
	p.kill = sync.OnceValue(func() string {
		kill()
		reading.Wait()
		_ = cmd.Wait() // which reports the signal
		if p.client != nil {
			_ = p.conn.Close()
		}
		return log.String()
	})
	t.Cleanup(func() { p.kill() })
	if p.address == "" {
		t.Fatalf("the server did not start:\n%s", p.kill())
	}
	return p
}
