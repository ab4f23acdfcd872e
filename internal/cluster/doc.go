// Package cluster makes several nodes one server. It gives the store a catalog
// on etcd and a way to copy files, and gives the engine remote owners. Neither
// has another code path for it.
//
// Data is spread over a fixed number of slots. One small record in etcd, the
// placement, names the nodes of each slot, and its revision is the epoch. Three
// rules keep every owner of a slot complete:
//
//   - A commit copies its files to all of their slots' nodes, and succeeds only
//     if the placement has not changed meanwhile.
//   - A write to sketches goes through the slot's primary, which applies it on
//     every owner. Owners refuse writes of another epoch.
//   - A node answers for a slot only while its lease is certain to be alive, and
//     is taken out of a slot only after its lease has ended, or after it has
//     confirmed that it no longer answers.
//
// Three more keep an operator's mistakes from costing data:
//
//   - Every request to etcd requires the last change that the node saw, so a rewound
//     etcd halts the cluster (catalog.go, identity.go).
//   - A node saves its own changes before it acknowledges them, and the catalog before
//     it unlinks anything, so the nodes can rebuild etcd (saved.go, recover.go).
//   - A node that starts does not trust its sketches until it knows that no owner has
//     later writes (marks.go, stale.go).
//
// docs/cluster.md states what follows for users.
package cluster
