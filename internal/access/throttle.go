package access

import (
	"context"
	"crypto/sha256"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/flightd/flightd/internal/fault"
)

const (
	// A host may make freeGuesses wrong guesses at once, and then one each guessInterval.
	freeGuesses   = 20
	guessInterval = 200 * time.Millisecond
	// maxGuessWait is how long a call may wait for its host's next guess.
	maxGuessWait = 5 * time.Second
	// maxRemembered bounds each of the throttle's maps.
	maxRemembered = 1 << 16
)

// throttle slows guessing. A guess waits before it is checked, right or wrong, since a
// quick answer would otherwise tell which. A header is no guess on a connection where it
// has been right, nor from a host where it has been wrong, so neither a client at work
// nor one with a stale token is held up.
type throttle struct {
	mu    sync.Mutex
	due   map[string]time.Time // when each host's guesses will have been paid for
	tried map[attempt]bool
}

type attempt struct {
	from   string // a connection or a host
	header digest
}

// origin returns a call's connection, and its host. An IPv6 host has a whole /64.
func origin(ctx context.Context) (connection, host string) {
	p, ok := peer.FromContext(ctx)
	if !ok || p.Addr == nil {
		return "unknown connection", ""
	}
	connection = "connection " + p.Addr.String()
	address, err := netip.ParseAddrPort(p.Addr.String())
	if ip := address.Addr().Unmap(); err == nil && ip.Is6() {
		return connection, netip.PrefixFrom(ip, 64).Masked().String()
	}
	return connection, address.Addr().String()
}

// guess calls check when the caller's host may guess again.
func (t *throttle) guess(ctx context.Context, header string, check func() error) error {
	connection, host := origin(ctx)
	right := attempt{connection, sha256.Sum256([]byte(header))}
	wrong := attempt{host, right.header}
	wait, charged := t.charge(right, wrong)
	if !charged && wait > 0 {
		return fault.Unavailable.Errorf("too many wrong credentials have come from this address; try again later")
	} else if !charged {
		return check()
	}
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := check()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tried == nil || len(t.tried) >= maxRemembered {
		t.tried = map[attempt]bool{}
	}
	if err != nil {
		t.tried[wrong] = true
	} else {
		t.tried[right], t.due[host] = true, t.due[host].Add(-guessInterval)
	}
	return err
}

// charge books a guess, unless it is none or would have to wait too long.
func (t *throttle) charge(right, wrong attempt) (wait time.Duration, charged bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tried[right] || t.tried[wrong] {
		return 0, false
	}
	if t.due == nil || len(t.due) >= maxRemembered {
		t.due = map[string]time.Time{}
	}
	owed := max(time.Until(t.due[wrong.from]), 0) + guessInterval
	if wait = owed - freeGuesses*guessInterval; wait > maxGuessWait {
		return wait, false
	}
	t.due[wrong.from] = time.Now().Add(owed)
	return wait, true
}
