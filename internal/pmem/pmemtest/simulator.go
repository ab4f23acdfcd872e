// Package pmemtest has a simulated disk, which crashes as package pmem allows.
package pmemtest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/flightd/flightd/internal/pmem"
)

// The units in which a Simulator tears writes.
const (
	Pages = 4096 // as the page cache does
	Words = 8    // as persistent memory does
)

// Op is an operation that changes a simulated disk.
type Op struct {
	Verb Verb
	Name string // empty for SyncDir
	// Grows is set if the operation needs space.
	Grows bool
}

// Verb says what an Op does.
type Verb string

// The verbs.
const (
	Create   Verb = "create"
	Write    Verb = "write"
	Resize   Verb = "resize"
	SyncFile Verb = "sync"
	Rename   Verb = "rename"
	Remove   Verb = "remove"
	SyncDir  Verb = "sync directory"
)

// ErrSkip is what an interceptor returns to have a sync do nothing and succeed.
var ErrSkip = errors.New("skip this sync")

// Simulator is a disk for tests that knows what has been synced. It promises
// nothing beyond pmem's documentation, so it is harsher than any real
// filesystem. It is safe for concurrent use.
type Simulator struct {
	unit int

	mu        sync.Mutex
	intercept func(Op) error
	cache     pmem.Device         // what a running process sees
	names     map[string]*history // the files of cache
	durable   map[string]*history
	pending   []entryChange
}

// history is a file as it was last synced, and its changes since. Byte slices
// are never modified, so that crash states can share them.
type history struct {
	durable []byte
	pending []dataChange
}

// dataChange is a write, or a resize if data is nil.
type dataChange struct {
	off  int
	data []byte
	size int // of the file afterwards
}

// entryChange moves a file between names; an empty name means none.
type entryChange struct {
	from, to string
	file     *history
}

// NewSimulator returns an empty disk that tears writes into Pages or Words.
func NewSimulator(unit int) *Simulator {
	return &Simulator{unit: unit, cache: pmem.MemoryDevice(), names: map[string]*history{}, durable: map[string]*history{}}
}

// Open returns a Dir on the disk. Closing it loses nothing.
func (s *Simulator) Open(o pmem.Options) *pmem.Dir {
	kind := pmem.File
	if s.unit == Words {
		kind = pmem.DAX
	}
	return pmem.OnDevice(simDevice{s.cache, s}, kind, o.ReadOnly)
}

// Intercept has f called before every operation, on its goroutine. f may call
// Crash or Kill. If it returns an error, the operation fails with that. Like
// Linux, a file's failed sync keeps its writes in the cache but never stores them.
func (s *Simulator) Intercept(f func(Op) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// Close frees the disk's memory.
func (s *Simulator) Close() error { return s.cache.Close() }

// Crash returns a new disk as a power loss at this instant could leave this
// one: with all that was synced, and a random part of the rest.
func (s *Simulator) Crash(r *rand.Rand) *Simulator {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, keep := maps.Clone(s.durable), chance(r)
	for _, c := range s.pending {
		if keep() {
			c.apply(entries)
		}
	}
	after := NewSimulator(s.unit)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		h := &history{durable: entries[name].tear(r, s.unit)}
		after.install(name, h, h.durable)
	}
	after.durable = maps.Clone(after.names)
	return after
}

// Kill returns a new disk as the death of the process would leave this one:
// nothing is lost yet, but what was not synced still can be.
func (s *Simulator) Kill() *Simulator {
	s.mu.Lock()
	defer s.mu.Unlock()
	copies := map[*history]*history{}
	fork := func(h *history) *history {
		if copies[h] == nil {
			copies[h] = &history{h.durable, slices.Clone(h.pending)}
		}
		return copies[h]
	}
	after := NewSimulator(s.unit)
	for name, h := range s.names {
		m, _ := s.cache.Map(name) // the cache has every name
		after.install(name, fork(h), m.Bytes())
		m.Release()
	}
	for name, h := range s.durable {
		after.durable[name] = fork(h)
	}
	for _, c := range s.pending {
		after.pending = append(after.pending, entryChange{c.from, c.to, fork(c.file)})
	}
	return after
}

func (s *Simulator) install(name string, h *history, contents []byte) {
	f, err := s.cache.Open(name, true)
	if err == nil {
		err = errors.Join(f.WriteAt([][]byte{contents}, 0), f.Close())
	}
	if err != nil {
		panic("pmemtest: no memory for a simulated disk: " + err.Error())
	}
	s.names[name] = h
}

// chance returns a biased coin. Faults hide where nearly all or nearly nothing survives.
func chance(r *rand.Rand) func() bool {
	odds := []float64{0, 0.1, 0.5, 0.9, 0.999, 1}
	p := odds[r.IntN(len(odds))]
	return func() bool { return r.Float64() < p }
}

func (c entryChange) apply(entries map[string]*history) {
	if entries[c.from] == c.file {
		delete(entries, c.from)
	}
	if c.to != "" {
		entries[c.to] = c.file
	}
}

// tear returns the file after a crash. Its size is any that it has had.
func (h *history) tear(r *rand.Rand, unit int) []byte {
	if len(h.pending) == 0 {
		return h.durable
	}
	size := h.pending[len(h.pending)-1].size
	switch r.IntN(4) {
	case 0:
		size = len(h.durable)
	case 1:
		size = h.pending[r.IntN(len(h.pending))].size
	}
	return h.replay(size, unit, chance(r))
}

// replay returns the first size bytes of the file after the changes that keep picks.
func (h *history) replay(size, unit int, keep func() bool) []byte {
	b := make([]byte, size)
	copy(b, h.durable)
	for _, c := range h.pending {
		if c.data == nil && c.size < size && keep() {
			clear(b[c.size:])
		}
		for at, end := c.off, min(c.off+len(c.data), size); at < end; {
			next := min(at-at%unit+unit, end)
			if keep() {
				copy(b[at:next], c.data[at-c.off:])
			}
			at = next
		}
	}
	return b
}

// do runs change under the lock, unless the interceptor objects.
func (s *Simulator) do(op Op, change func() error) error {
	s.mu.Lock()
	intercept := s.intercept
	s.mu.Unlock()
	if intercept != nil {
		if err := intercept(op); errors.Is(err, ErrSkip) {
			return nil
		} else if err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return change()
}

func (s *Simulator) record(c entryChange) {
	c.apply(s.names)
	s.pending = append(s.pending, c)
}
