package tables

import (
	"context"

	"github.com/flightd/flightd/internal/protocol"
)

// Watch resolves a table's version, and names a lock by which a client on this host can
// tell, without a call, that the same request would still resolve to that version.
func (e *Engine) Watch(ctx context.Context, r protocol.Dataset) (protocol.TableWatch, error) {
	// The lock comes first, so that a commit during OpenTable releases it.
	lock, lockErr := e.Store.Watch()
	t, err := e.OpenTable(ctx, protocol.TableTake{Dataset: r})
	if err != nil {
		return protocol.TableWatch{}, err
	}
	defer t.Release()
	reply := protocol.TableWatch{ID: t.ID.String(), Version: t.Version, Rows: t.Rows(), Bytes: t.Bytes(), Retention: e.Store.Retention().Seconds()}
	switch {
	case lockErr != nil:
		reply.Reason = lockErr.Error()
	case t.Published != nil || t.Volatile:
		reply.Reason = "the table is published or volatile, and has no files to map"
	default:
		reply.Lock = protocol.WatchLock{Path: lock.Path, Device: lock.Device, Inode: lock.Inode, Offset: lock.Offset}
	}
	return reply, nil
}
