package cluster

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/fault"
)

// pageRecords bounds each range of a reply, and so etcd's memory and time for a request.
const pageRecords = 1000

// rangeResult is a listing of etcd at one revision, in key order.
type rangeResult struct {
	pairs []*mvccpb.KeyValue
	// revision is etcd's own, and base that of the last recovery.
	revision, base int64
}

// rangeReader runs reads in one transaction, and returns the base of the last recovery.
type rangeReader func(ctx context.Context, gets ...clientv3.Op) (reply *clientv3.TxnResponse, base int64, err error)

// readPages lists the cluster's keys that start with prefix. The first request has the
// first page of each key space, and fixes the revision of all further pages.
func (c *etcdCatalog) readPages(ctx context.Context, prefix string, read rangeReader) (result rangeResult, err error) {
	var gets []clientv3.Op
	spaces := keySpaces
	if prefix != "" {
		spaces = []string{prefix}
	}
	for _, space := range spaces {
		if space == prefix || isRange(space) {
			gets = append(gets, clientv3.OpGet(c.prefix+space, clientv3.WithPrefix(), clientv3.WithLimit(pageRecords)))
		} else {
			gets = append(gets, clientv3.OpGet(c.prefix+space))
		}
	}
	first, base, err := read(ctx, gets...)
	if err != nil {
		return result, err
	}
	result.revision, result.base = first.Header.Revision, base
	for i, get := range gets {
		page := first.Responses[i].GetResponseRange()
		for result.pairs = append(result.pairs, page.Kvs...); page.More; result.pairs = append(result.pairs, page.Kvs...) {
			next := string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
			reply, base, err := read(ctx, clientv3.OpGet(next,
				clientv3.WithRange(string(get.RangeBytes())), clientv3.WithRev(result.revision), clientv3.WithLimit(pageRecords)))
			if err != nil {
				return result, err
			} else if base != result.base {
				return result, fault.Unavailable.Errorf("the catalog in etcd was recovered during a listing")
			}
			page = reply.Responses[0].GetResponseRange()
		}
	}
	return result, nil
}
