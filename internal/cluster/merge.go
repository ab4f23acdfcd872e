package cluster

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/catalog"
)

// testimony is what one node can tell a recovery.
type testimony struct {
	Node string `json:"node"`
	// Base is that of the last recovery that the node knows, and Seen its last tick since.
	Base    int64   `json:"base"`
	Seen    tick    `json:"seen"`
	History history `json:"history"`
}

// merged is the catalog that a recovery arrives at.
type merged struct {
	records map[string]catalog.Record
	// through is the revision up to which no change is missing, and last the highest known.
	through, last int64
	// rivals were written on another line of history: by nodes that used the rewound
	// etcd before any could notice, or by one that an earlier recovery went without.
	rivals []catalog.Record
}

// merge works out the newest catalog from what etcd holds and what the nodes saved.
// earlier is the Through of the last recovery.
func merge(inEtcd listing, earlier int64, nodes []testimony) merged {
	base, m := inEtcd.Base, merged{last: inEtcd.Revision}
	for _, t := range nodes {
		base, m.last = max(base, t.Base), max(m.last, t.Seen.Revision, t.History.Listing.Revision)
	}
	etcdHas := func(node string, count int64) bool { return inEtcd.Base == base && inEtcd.Clocks[node] >= count }

	// Only nodes that know more than etcd have anything to add.
	var newest listing
	var edits []edit
	var known []history
	for _, t := range nodes {
		switch {
		case t.Base < base && t.Seen.Revision > earlier:
			m.rivals = append(m.rivals, t.History.recordsAfter(earlier)...)
		case t.Base == base && (!etcdHas(t.Seen.Node, t.Seen.Count) || len(inEtcd.Records) == 0):
			known, edits = append(known, t.History), append(edits, t.History.Edits...)
			if l := t.History.Listing; l.Revision > newest.Revision {
				newest = l
			}
		}
	}
	// etcd's own records are the start unless a node has listed later ones.
	start, inStart := inEtcd, func(e edit) bool { return e.At.Revision < base || etcdHas(e.At.Node, e.At.Count) }
	if len(inEtcd.Records) == 0 || newest.Base > inEtcd.Base || newest.Base == inEtcd.Base && newest.aheadOf(inEtcd) {
		start, inStart = newest, func(e edit) bool { return e.At.Revision <= newest.Revision }
	}
	m.through = min(start.Revision, cmp.Or(newest.Revision, start.Revision))
	m.records = start.with(slices.DeleteFunc(edits, inStart))

	if inEtcd.Base == base && len(known) > 0 && inEtcd.aheadOf(newest) {
		m.rivals = append(m.rivals, unexplained(inEtcd.Records, known)...)
	}
	m.rivals = slices.DeleteFunc(m.rivals, func(r catalog.Record) bool { return bytes.Equal(r.Value, m.records[r.Key].Value) })
	return m
}

// aheadOf reports whether l has a change that other lacks.
func (l listing) aheadOf(other listing) bool {
	for node, count := range l.Clocks {
		if count > other.Clocks[node] {
			return true
		}
	}
	return false
}

// with returns the listing's records after some edits.
func (l listing) with(edits []edit) map[string]catalog.Record {
	records := make(map[string]catalog.Record, len(l.Records))
	for _, r := range l.Records {
		records[r.Key] = r
	}
	for _, e := range slices.SortedFunc(slices.Values(edits), func(a, b edit) int { return cmp.Compare(a.At.Revision, b.At.Revision) }) {
		for _, c := range e.Changes {
			if c.Op == catalog.OpDelete {
				delete(records, c.Key)
			} else {
				records[c.Key] = catalog.Record{Key: c.Key, Value: c.Value, Revision: e.At.Revision}
			}
		}
	}
	return records
}

func (h history) records() map[string]catalog.Record { return h.Listing.with(h.Edits) }

func (h history) recordsAfter(revision int64) []catalog.Record {
	return slices.DeleteFunc(slices.Collect(maps.Values(h.records())), func(r catalog.Record) bool { return r.Revision <= revision })
}

// unexplained returns the records that are newer than any that the histories also had.
func unexplained(records []catalog.Record, histories []history) []catalog.Record {
	type version struct {
		key      string
		revision int64
	}
	had := map[version]bool{}
	for _, h := range histories {
		for _, r := range h.Listing.Records {
			had[version{r.Key, r.Revision}] = true
		}
		for _, e := range h.Edits {
			for _, c := range e.Changes {
				had[version{c.Key, c.Revision}] = true
			}
		}
	}
	var shared int64
	for _, r := range records {
		if had[version{r.Key, r.Revision}] {
			shared = max(shared, r.Revision)
		}
	}
	return slices.DeleteFunc(slices.Clone(records), func(r catalog.Record) bool { return r.Revision <= shared })
}
