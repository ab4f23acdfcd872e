package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/catalog"
)

// clockPrefix has a key for each node, which every one of its changes writes. The
// key's version so counts them, whatever is done to etcd's revisions.
const clockPrefix = "clock/"

// tick is one change of the catalog. History is a line, so an etcd that has the last
// tick that a node saw has everything that the node saw.
type tick struct {
	Node     string `json:"node"`
	Count    int64  `json:"count"`
	Revision int64  `json:"revision"`
}

// etcdCatalog is the catalog under one prefix of etcd. Every request is conditional on
// etcd still holding this cluster, and all that this node knows of its history.
type etcdCatalog struct {
	etcd   *etcdMembers
	prefix string
	node   string
	marks  *marks
	saved  *savedCatalog

	examining sync.Mutex
	identity  atomic.Pointer[identity]
	// halt is why the last request found the catalog unusable, if it did.
	halt atomic.Pointer[error]
	// recovered is called when the catalog turns out to have been rebuilt.
	recovered func()
}

func (c *etcdCatalog) Get(ctx context.Context, key string) (catalog.Record, error) {
	reply, base, err := c.query(ctx, clientv3.OpGet(c.prefix+key))
	if err != nil || len(pairsOf(reply, 0)) == 0 {
		return catalog.Record{Key: key}, err
	}
	return c.records(pairsOf(reply, 0), base)[0], nil
}

// List takes a prefix that is empty, or lies within one of keySpaces.
func (c *etcdCatalog) List(ctx context.Context, prefix string) ([]catalog.Record, error) {
	result, err := c.readPages(ctx, prefix, c.query)
	if err != nil {
		return nil, err
	}
	return c.records(result.pairs, result.base), nil
}

// query runs reads, and learns the last tick as of the same instant.
func (c *etcdCatalog) query(ctx context.Context, gets ...clientv3.Op) (reply *clientv3.TxnResponse, base int64, err error) {
	ops := append(slices.Clip(gets), clientv3.OpGet(c.prefix+clockPrefix, clientv3.WithLastRev()...))
	for {
		id := c.identity.Load()
		guards := c.guards(id)
		reply, err = c.etcd.ask(ctx, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
			return client.Txn(ctx).If(guards...).Then(ops...).Commit()
		})
		if err != nil {
			return nil, 0, err
		}
		if !reply.Succeeded {
			if err := c.examine(ctx); err != nil {
				return nil, 0, err
			}
			continue
		}
		c.halt.Store(nil)
		for _, pair := range pairsOf(reply, len(gets)) {
			c.marks.see(c.tickOf(pair, id.base()))
		}
		return reply, id.base(), nil
	}
}

func (c *etcdCatalog) guards(id *identity) []clientv3.Cmp {
	guards := []clientv3.Cmp{clientv3.Compare(clientv3.Value(c.prefix+identityKey), "=", id.text)}
	if seen := c.marks.lastSeen(); seen.Count > 0 {
		guards = append(guards, clientv3.Compare(clientv3.Version(c.prefix+clockPrefix+seen.Node), ">", seen.Count-1))
	}
	return guards
}

func pairsOf(reply *clientv3.TxnResponse, i int) []*mvccpb.KeyValue {
	return reply.Responses[i].GetResponseRange().Kvs
}

func (c *etcdCatalog) tickOf(clock *mvccpb.KeyValue, base int64) tick {
	return tick{strings.TrimPrefix(string(clock.Key), c.prefix+clockPrefix), clock.Version, base + clock.ModRevision}
}

func (c *etcdCatalog) records(pairs []*mvccpb.KeyValue, base int64) []catalog.Record {
	records := make([]catalog.Record, len(pairs))
	for i, pair := range pairs {
		records[i] = catalog.Record{Key: strings.TrimPrefix(string(pair.Key), c.prefix), Value: pair.Value, Revision: base + pair.ModRevision}
	}
	return records
}

func (c *etcdCatalog) Swap(ctx context.Context, changes ...catalog.Change) error {
	return c.swap(ctx, nil, changes)
}

// swap makes the changes, and also those of etcd's own kind.
func (c *etcdCatalog) swap(ctx context.Context, also []clientv3.Op, changes []catalog.Change) error {
	// etcd counts a nested transaction's operations against its parent's limit,
	// so the guards are more comparisons, not a level of their own.
	id, clock := c.identity.Load(), c.prefix+clockPrefix+c.node
	conditions := c.guards(id)
	writes := append([]clientv3.Op{clientv3.OpPut(clock, ""), clientv3.OpGet(clock)}, also...)
	for _, change := range changes {
		if !ownsKey(change.Key) { // no listing or recovery would see it
			return fmt.Errorf("catalog key %q is outside the key spaces %q", change.Key, keySpaces)
		}
		revision := change.Revision
		if revision > id.base() {
			revision -= id.base()
		} else if revision > 0 {
			return catalog.ErrConflict // it was read before a recovery
		}
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(c.prefix+change.Key), "=", revision))
		writes = append(writes, c.writeOf(change)...)
	}
	var reply *clientv3.TxnResponse
	err := c.etcd.change(ctx, func(ctx context.Context, client *clientv3.Client) (err error) {
		reply, err = client.Txn(ctx).If(conditions...).Then(writes...).Commit()
		return err
	})
	if err != nil {
		return err
	}
	if !reply.Succeeded {
		if err := c.examine(ctx); err != nil {
			return err
		}
		if c.identity.Load().text != id.text {
			return c.swap(ctx, also, changes)
		}
		return catalog.ErrConflict
	}
	at := c.tickOf(pairsOf(reply, 1)[0], id.base())
	c.marks.see(at)
	c.saved.add(at, slices.DeleteFunc(slices.Clone(changes), func(c catalog.Change) bool { return c.Op == catalog.OpCheck || !lasting(c.Key) }))
	return nil
}

func (c *etcdCatalog) writeOf(change catalog.Change) []clientv3.Op {
	switch change.Op {
	case catalog.OpPut:
		return []clientv3.Op{clientv3.OpPut(c.prefix+change.Key, string(change.Value))}
	case catalog.OpDelete:
		return []clientv3.Op{clientv3.OpDelete(c.prefix + change.Key)}
	}
	return nil
}

// set gives a value to a key that only this node writes.
func (c *etcdCatalog) set(ctx context.Context, key string, value []byte) error {
	for {
		record, err := c.Get(ctx, key)
		if err == nil {
			err = c.Swap(ctx, record.Put(value))
		}
		if !errors.Is(err, catalog.ErrConflict) {
			return err
		}
	}
}

// save puts the catalog on this node's disk, unless that has it already.
func (c *etcdCatalog) save(ctx context.Context) error {
	result, err := c.readPages(ctx, "", c.query)
	if err != nil {
		return err
	}
	c.saved.replace(c.listingOf(result, result.base))
	return nil
}

func (c *etcdCatalog) listingOf(result rangeResult, base int64) listing {
	l := listing{Base: base, Revision: base + result.revision, Clocks: map[string]int64{}}
	for i, record := range c.records(result.pairs, base) {
		if node, ok := strings.CutPrefix(record.Key, clockPrefix); ok {
			l.Clocks[node] = result.pairs[i].Version
		} else if lasting(record.Key) {
			l.Records = append(l.Records, record)
		}
	}
	return l
}

// unguarded runs a transaction whatever etcd holds. It may run twice.
func (c *etcdCatalog) unguarded(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return c.etcd.ask(ctx, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(conditions...).Then(ops...).Commit()
	})
}
