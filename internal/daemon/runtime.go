package daemon

import (
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// defaultMemory is half of the cgroup's or the machine's. The rest caches the files.
func defaultMemory() (int64, error) {
	bytes, err := memlimit.FromSystem()
	if capped, err := memlimit.FromCgroup(); err == nil {
		bytes = min(bytes, capped)
	}
	return int64(bytes / 2), err
}

// limitGarbage has the collector keep garbage within the budget too, unless GOMEMLIMIT is less.
func limitGarbage(budget int64) { debug.SetMemoryLimit(min(budget, debug.SetMemoryLimit(-1))) }
