package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/work"
)

// maxChores keeps background work from crowding out requests.
const maxChores = 2

// Chores runs background work, such as compaction.
type Chores struct {
	log     *slog.Logger
	inline  bool
	ctx     context.Context
	stop    context.CancelFunc
	places  chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// again has an entry for each chore under way, true if it must run again.
	again map[string]bool
}

func newChores(log *slog.Logger, inline bool) *Chores {
	ctx, stop := context.WithCancel(context.Background())
	return &Chores{log: log, inline: inline, ctx: ctx, stop: stop, places: make(chan struct{}, maxChores), again: map[string]bool{}}
}

// Request makes sure that chore starts after this call. Requests with the same
// name run one at a time, and those that arrive during a run share the next.
func (c *Chores) Request(name string, chore func(context.Context) error) {
	if c.inline {
		c.run(name, chore)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, underWay := c.again[name]
	c.again[name] = true
	if underWay || c.ctx.Err() != nil {
		return
	}
	c.running.Go(func() {
		for c.claim(name) {
			c.places <- struct{}{}
			c.run(name, chore)
			<-c.places
		}
	})
}

func (c *Chores) claim(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.again[name] || c.ctx.Err() != nil {
		delete(c.again, name)
		return false
	}
	c.again[name] = false
	return true
}

func (c *Chores) run(name string, chore func(context.Context) error) {
	err := work.Protect(func() error { return chore(c.ctx) })
	// A dataset that was dropped meanwhile needs nothing more.
	if err != nil && c.ctx.Err() == nil && !errors.Is(err, fault.NotFound) {
		c.log.Error("background work failed", "work", name, "error", err)
	}
}

func (c *Chores) close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
}
