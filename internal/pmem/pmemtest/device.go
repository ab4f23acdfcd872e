package pmemtest

import (
	"bytes"
	"io/fs"
	"maps"

	"github.com/flightd/flightd/internal/pmem"
)

// simDevice records the changes to a Simulator's cache.
type simDevice struct {
	pmem.Device
	sim *Simulator
}

func (d simDevice) Open(name string, create bool) (f pmem.DeviceFile, err error) {
	open := func() error {
		cached, err := d.Device.Open(name, create)
		if err != nil {
			return err
		}
		if create {
			d.sim.record(entryChange{to: name, file: &history{}})
		}
		f = simFile{cached, d.sim, name, d.sim.names[name]}
		return nil
	}
	if create {
		err = d.sim.do(Op{Verb: Create, Name: name}, open)
		return f, err
	}
	d.sim.mu.Lock()
	defer d.sim.mu.Unlock()
	err = open()
	return f, err
}

func (d simDevice) Remove(name string) error {
	return d.sim.do(Op{Verb: Remove, Name: name}, func() error {
		if d.sim.names[name] == nil {
			return fs.ErrNotExist
		}
		d.sim.record(entryChange{from: name, file: d.sim.names[name]})
		return d.Device.Remove(name)
	})
}

func (d simDevice) Rename(from, to string) error {
	return d.sim.do(Op{Verb: Rename, Name: from}, func() error {
		if d.sim.names[from] == nil {
			return fs.ErrNotExist
		}
		d.sim.record(entryChange{from, to, d.sim.names[from]})
		return d.Device.Rename(from, to)
	})
}

func (d simDevice) Sync() error {
	return d.sim.do(Op{Verb: SyncDir}, func() error {
		d.sim.durable, d.sim.pending = maps.Clone(d.sim.names), nil
		return nil
	})
}

func (d simDevice) Close() error { return nil }

type simFile struct {
	pmem.DeviceFile
	sim     *Simulator
	name    string
	history *history
}

func (f simFile) WriteAt(bufs [][]byte, off int64) error {
	data := bytes.Join(bufs, nil)
	if len(data) == 0 {
		return nil
	}
	return f.sim.do(Op{Write, f.name, off+int64(len(data)) > f.Size()}, func() error {
		err := f.DeviceFile.WriteAt(bufs, off)
		f.history.pending = append(f.history.pending, dataChange{int(off), data, int(f.Size())})
		return err
	})
}

func (f simFile) Resize(size int64) error {
	return f.sim.do(Op{Resize, f.name, size > f.Size()}, func() error {
		f.history.pending = append(f.history.pending, dataChange{size: int(size)})
		return f.DeviceFile.Resize(size)
	})
}

func (f simFile) Sync() error {
	h := f.history
	err := f.sim.do(Op{Verb: SyncFile, Name: f.name}, func() error {
		if len(h.pending) > 0 {
			const wholeWrites = 1 << 40
			h.durable, h.pending = h.replay(int(f.Size()), wholeWrites, func() bool { return true }), nil
		}
		return nil
	})
	if err != nil {
		f.sim.mu.Lock()
		defer f.sim.mu.Unlock()
		h.pending = []dataChange{{size: int(f.Size())}}
	}
	return err
}
