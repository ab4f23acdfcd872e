package client

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/protocol"
)

const (
	// firstRenewal is long enough that most pinned handles are gone before they cost a call.
	firstRenewal   = 250 * time.Millisecond
	renewalTimeout = 5 * time.Second
)

// lease renews the retention of one version until the lease is garbage collected or its
// client is closed. The handles that Pin returns, and their copies, reference it.
type lease struct{ renewer *renewer }

// renewer does the work of a lease. Its timer does not keep the lease reachable.
type renewer struct {
	client *Client
	ref    protocol.Dataset
	// interval is a quarter of the server's retention time, once that is known.
	interval time.Duration

	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

func (c *Client) newLease(ref protocol.Dataset) *lease {
	r := &renewer{client: c, ref: ref}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(firstRenewal, r.renew)
	l := &lease{r}
	runtime.AddCleanup(l, (*renewer).stop, r)
	return l
}

func (r *renewer) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer.Stop()
	r.timer = nil
}

// renew reports no error, since the handle's next read does.
func (r *renewer) renew() {
	ctx, cancel := context.WithTimeout(context.Background(), renewalTimeout)
	defer cancel()
	_, err := r.client.describe(ctx, r.ref, "")
	if err == nil && r.interval == 0 {
		var info protocol.ServerInfo
		err = r.client.act(ctx, true, "server.info", struct{}{}, &info)
		r.interval = time.Duration(info.Retention * float64(time.Second) / 4)
	}
	if errors.Is(err, ErrNotFound) || r.client.isClosed() {
		return
	}
	delay := r.interval
	if delay == 0 || err != nil {
		delay = time.Second
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Reset(delay)
	}
}

func (c *Client) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes == nil
}
