package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

const identityKey = "identity"

// identity is the record that makes a prefix a cluster's.
type identity struct {
	Format int      `json:"format"`
	ID     store.ID `json:"id"`
	// Halted is how a node that has noticed a loss stops those that cannot notice it.
	Halted   string   `json:"halted,omitempty"`
	Recovery recovery `json:"recovery,omitzero"`

	text string // as etcd has it; empty if it has none
}

// recovery describes the last time that the catalog was rebuilt.
type recovery struct {
	// Base is added to etcd's revisions, so that they go on rising.
	Base int64 `json:"base"`
	// It took in all that Nodes had saved, and every change up to the revision Through.
	Nodes   []string `json:"nodes"`
	Through int64    `json:"through"`
}

func (id *identity) base() int64 { return id.Recovery.Base }

func (id identity) encode() string { return string(mustJSON(id)) }

func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // this package's records hold nothing that JSON cannot
	}
	return data
}

// errOtherCluster marks a halt that no recovery may end, since it would overwrite
// another cluster's catalog.
var errOtherCluster = errors.New("give this node the --etcd and --etcd-prefix of its own cluster; " +
	"if that catalog is lost, start every node with an unused --etcd-prefix, and run flightd cluster recover")

// readIdentity also returns how many ticks of a node etcd has.
func (c *etcdCatalog) readIdentity(ctx context.Context, node string) (id *identity, ticks int64, err error) {
	reply, err := c.unguarded(ctx, nil, clientv3.OpGet(c.prefix+identityKey), clientv3.OpGet(c.prefix+clockPrefix+node))
	if err != nil {
		return nil, 0, err
	}
	id = new(identity)
	for _, pair := range pairsOf(reply, 0) {
		if id.text = string(pair.Value); json.Unmarshal(pair.Value, id) != nil || id.Format < 1 || id.Format > store.LatestFormat {
			return nil, 0, fault.Invalid.Errorf("etcd holds %.200q at %s%s, and this release reads up to format %d", id.text, c.prefix, identityKey, store.LatestFormat)
		}
	}
	for _, pair := range pairsOf(reply, 1) {
		ticks = pair.Version
	}
	return id, ticks, nil
}

// replaceIdentity reports whether the record was still old.
func (c *etcdCatalog) replaceIdentity(ctx context.Context, old *identity, next identity, also ...clientv3.Op) (bool, error) {
	reply, err := c.unguarded(ctx, c.whileIdentity(old), append(also, clientv3.OpPut(c.prefix+identityKey, next.encode()))...)
	return err == nil && reply.Succeeded, err
}

func (c *etcdCatalog) whileIdentity(id *identity) []clientv3.Cmp {
	if id.text == "" {
		return []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(c.prefix+identityKey), "=", 0)}
	}
	return []clientv3.Cmp{clientv3.Compare(clientv3.Value(c.prefix+identityKey), "=", id.text)}
}

// examine finds out whether this node may use what etcd holds, and takes on a changed
// identity if so. It decides anew each time, so a node that was pointed at the wrong
// etcd goes on once it has the right one.
func (c *etcdCatalog) examine(ctx context.Context) error {
	c.examining.Lock()
	defer c.examining.Unlock()
	ours, base, seen := c.identity.Load().ID, c.marks.lastBase(), c.marks.lastSeen()
	id, ticks, err := c.readIdentity(ctx, seen.Node)
	if err != nil {
		return err
	}
	switch r := id.Recovery; {
	case id.text == "":
		return c.haltAll(ctx, id, "has lost this cluster's catalog")
	case id.ID != ours:
		return c.haltHere(fmt.Errorf("this node's data belongs to cluster %s, and etcd at %s holds cluster %s under %s; %w", ours, c.etcd.addresses, id.ID, c.prefix, errOtherCluster))
	case id.Halted != "":
		return c.haltHere(c.haltedBy(id.Halted))
	case r.Base < base, r.Base == base && ticks < seen.Count:
		return c.haltAll(ctx, id, "has gone back in time")
	case r.Base > base && seen.Revision > r.Through && !slices.Contains(r.Nodes, c.node):
		return c.haltHere(errors.New("the catalog was recovered without this node, which may hold later commits; run flightd cluster recover on this node"))
	case r.Base > base:
		c.marks.rebase(r.Base)
		c.recovered()
	}
	c.identity.Store(id)
	return nil
}

func (c *etcdCatalog) haltedBy(reason string) error {
	return fmt.Errorf("etcd at %s %s, so the cluster has halted and deleted nothing; with every node running, run flightd cluster recover", c.etcd.addresses, reason)
}

func (c *etcdCatalog) haltHere(why error) error {
	err := fault.Unavailable.Wrap(why)
	c.halt.Store(&err)
	return err
}

func (c *etcdCatalog) haltAll(ctx context.Context, found *identity, reason string) error {
	next := *found
	next.ID, next.Format, next.Halted = c.identity.Load().ID, store.LatestFormat, reason
	_, _ = c.replaceIdentity(ctx, found, next) // or else the next request tries again
	return c.haltHere(c.haltedBy(reason))
}

// halted returns why this node cannot use the catalog, or nil.
func (c *etcdCatalog) halted() error {
	if why := c.halt.Load(); why != nil {
		return *why
	}
	return nil
}
