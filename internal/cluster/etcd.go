package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/flightd/flightd/internal/fault"
)

const (
	// etcdTimeout turns a lost etcd into an error; its client would wait for ever.
	etcdTimeout = 5 * time.Second
	// askNextAfter is how long a member may be silent before the next is asked too.
	askNextAfter = 250 * time.Millisecond
)

// etcdMembers reaches etcd through one member at a time. etcd's own client takes them
// in turn, and so keeps returning to one that is frozen or cut off from the others.
type etcdMembers struct {
	members []*etcdMember
	// current is the member that answered last.
	current atomic.Int32
	// addresses names the members in errors, without passwords.
	addresses string
}

type etcdMember struct {
	config clientv3.Config

	mu     sync.Mutex
	client *clientv3.Client // made on first use, since logging in needs an answer
}

func newEtcdMembers(ctx context.Context, c Config) (*etcdMembers, error) {
	e := &etcdMembers{}
	var addresses []string
	user, password := c.EtcdUser, c.EtcdPassword
	for endpoint := range strings.SplitSeq(strings.Join(c.Etcd, ","), ",") {
		endpoint = strings.TrimSpace(endpoint)
		if strings.Contains(endpoint, "://") || strings.Contains(endpoint, "@") {
			u, err := url.Parse(endpoint)
			if err != nil || u.Host == "" && !strings.HasPrefix(u.Scheme, "unix") || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
				return nil, fault.Invalid.Errorf("--etcd must list URLs such as http://HOST:2379; in a password, percent-encode all but letters and digits")
			}
			given, _ := u.User.Password()
			user, password, u.User = cmp.Or(user, u.User.Username()), cmp.Or(password, given), nil
			endpoint = u.String()
		}
		addresses = append(addresses, endpoint)
	}
	if (user == "") != (password == "") {
		return nil, fault.Invalid.Errorf("etcd needs both a user and a password, or neither: set --etcd-user and FLIGHTD_ETCD_PASSWORD")
	}
	for _, address := range addresses {
		e.members = append(e.members, &etcdMember{config: clientv3.Config{
			Endpoints: []string{address}, TLS: c.EtcdTLS, Username: user, Password: password, Context: ctx, Logger: zap.NewNop(),
			DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: etcdTimeout, DialOptions: []grpc.DialOption{quickReconnect},
		}})
	}
	e.addresses = strings.Join(addresses, ", ")
	return e, nil
}

func (m *etcdMember) connect() (_ *clientv3.Client, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.client == nil {
		config := m.config
		if config.Username != "" {
			config.DialTimeout = etcdTimeout
		}
		m.client, err = clientv3.New(config)
	}
	return m.client, err
}

// client returns that of the member that answered last.
func (e *etcdMembers) client() (*clientv3.Client, error) {
	return e.members[e.current.Load()].connect()
}

// ask makes a request that may be made twice, and returns the first answer.
func (e *etcdMembers) ask[T any](ctx context.Context, request func(context.Context, *clientv3.Client) (T, error)) (none T, err error) {
	bounded, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), etcdTimeout)
	defer cancel()
	type answer struct {
		member int
		value  T
		err    error
	}
	answers, waiting := make(chan answer, len(e.members)), make([]bool, len(e.members))
	next, failures := int(e.current.Load()), 0
	for {
		if member := next % len(e.members); !waiting[member] {
			waiting[member] = true
			go func() {
				a := answer{member: member}
				var client *clientv3.Client
				if client, a.err = e.members[member].connect(); a.err == nil {
					a.value, a.err = request(bounded, client)
				}
				answers <- a
			}()
		}
		next++
		select {
		case a := <-answers:
			if a.err == nil || isVerdict(a.err) {
				e.current.Store(int32(a.member))
				return a.value, e.explain(ctx, a.err)
			}
			waiting[a.member], err = false, a.err
			if failures++; failures >= len(e.members) { // an election takes a moment
				sleep(bounded, askNextAfter/5)
			}
		case <-time.After(askNextAfter):
		case <-bounded.Done():
		}
		if bounded.Err() != nil {
			return none, e.explain(ctx, cmp.Or(err, bounded.Err()))
		}
	}
}

// isVerdict reports whether every member would give the same error.
func isVerdict(err error) bool {
	refusal, ok := errors.AsType[rpctypes.EtcdError](rpctypes.Error(err))
	return ok && refusal.Code() != rpctypes.ErrNoLeader.(rpctypes.EtcdError).Code() //nolint:errorlint // it is one
}

// change makes a request that must not happen twice. It goes to another member only if
// the first had no leader to pass it to.
func (e *etcdMembers) change(ctx context.Context, request func(context.Context, *clientv3.Client) error) error {
	bounded, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), etcdTimeout)
	defer cancel()
	for {
		member := e.current.Load()
		client, err := e.members[member].connect()
		if err == nil {
			err = request(bounded, client)
		}
		if err != nil && !isVerdict(err) && ctx.Err() == nil {
			e.current.CompareAndSwap(member, (member+1)%int32(len(e.members)))
		}
		if !errors.Is(err, rpctypes.ErrNoLeader) || !sleep(bounded, askNextAfter/5) {
			return e.explain(ctx, err)
		}
	}
}

func (e *etcdMembers) explain(ctx context.Context, err error) error {
	switch err = rpctypes.Error(err); {
	case err == nil, errors.Is(err, rpctypes.ErrLeaseNotFound):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fault.Unavailable.Errorf("etcd at %s has reached its quota; compact and defragment it, then run etcdctl alarm disarm", e.addresses)
	case errors.Is(err, rpctypes.ErrAuthFailed), errors.Is(err, rpctypes.ErrUserEmpty), errors.Is(err, rpctypes.ErrPermissionDenied):
		return fault.Unavailable.Errorf("etcd at %s refused this node (%s); check --etcd-user, FLIGHTD_ETCD_PASSWORD and the user's role", e.addresses, err.Error())
	}
	return fault.Unavailable.Errorf("the catalog in etcd at %s is unavailable: %s", e.addresses, err.Error())
}

func (e *etcdMembers) close() {
	for _, m := range e.members {
		m.mu.Lock()
		if m.client != nil {
			_ = m.client.Close() // it only reports that its context has ended
		}
		m.mu.Unlock()
	}
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
