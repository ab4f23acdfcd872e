package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/server"
)

// startScrub looks for damage until the daemon closes. One node can only report it.
func (d *Daemon) startScrub() {
	ctx, stop := context.WithCancel(context.Background())
	var scrubbing sync.WaitGroup
	d.onClose(func() error { stop(); scrubbing.Wait(); return nil })
	found := func(damage server.Damage) {
		d.metrics.damage.Inc()
		d.log.Error("the scrub found damage", "error", damage.Err)
		if d.node != nil {
			d.node.Heal(damage)
		}
	}
	scrubbing.Go(func() {
		for reported := ""; ; {
			// The pause keeps the listing out of a start's way.
			select {
			case <-time.After(min(d.config.ScrubInterval/10, time.Minute)):
			case <-ctx.Done():
				return
			}
			if d.node != nil {
				d.node.CheckPresence()
			}
			if err := d.server.Scrub(ctx, d.config.ScrubInterval, found); err != nil && ctx.Err() == nil && err.Error() != reported {
				reported = err.Error()
				d.log.Error("the scrub could not read everything", "error", err)
			}
		}
	})
}
