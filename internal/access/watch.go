package access

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightd/flightd/internal/fault"
)

// recheckAfter is how long a change to a file may go unnoticed.
const recheckAfter = time.Second

// watched is a value parsed from files, and parsed again when it is wanted
// after they have changed. It compares contents, which is right however the
// files are replaced. While they are unusable, say a new certificate beside the
// old key, the last good value stands.
type watched[T any] struct {
	paths []string
	parse func(files [][]byte) (T, error)
	log   *slog.Logger
	value atomic.Pointer[T]

	mu       sync.Mutex
	checked  time.Time
	files    [][]byte // what value came from
	reported string
}

func watch[T any](log *slog.Logger, parse func([][]byte) (T, error), paths ...string) (*watched[T], error) {
	w := &watched[T]{paths: paths, parse: parse, log: log}
	_, err := w.load()
	return w, fault.Invalid.Wrap(err)
}

func (w *watched[T]) load() (changed bool, err error) {
	w.checked = time.Now()
	files := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		if files[i], err = os.ReadFile(path); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(files, w.files, bytes.Equal) {
		return false, nil
	}
	value, err := w.parse(files)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(w.paths, " and "), err)
	}
	w.files = files
	w.value.Store(&value)
	return true, nil
}

func (w *watched[T]) get() T {
	if w.mu.TryLock() { // other calls do not wait for the one that reads
		if time.Since(w.checked) >= recheckAfter {
			w.report(w.load())
		}
		w.mu.Unlock()
	}
	return *w.value.Load()
}

func (w *watched[T]) report(changed bool, err error) {
	switch {
	case err == nil:
		w.reported = ""
		if changed {
			w.log.Info("reloaded", "files", w.paths)
		}
	case err.Error() != w.reported:
		w.reported = err.Error()
		w.log.Error("cannot reload, so the previous contents stay in force", "error", err)
	}
}
