package cluster

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
)

const (
	marksFile    = "MARKS"
	marksVersion = 1
	// A cell lies within one sector, so that a crash leaves it old or new.
	cellSize = 64
)

// position is the last write to a slot's sketches that a node has: its epoch, and its
// number from that epoch's primary.
type position [2]int64

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p[0], q[0]), cmp.Compare(p[1], q[1]))
}

// marks say how far this node has got: in the catalog's history, and in each slot's
// writes. They are written in place once what they describe is durable, and synced at
// every heartbeat. So they cost a write no sync, need no space, and never claim too much.
type marks struct {
	mu        sync.Mutex
	file      *pmem.Writer
	unsynced  bool
	header    marksHeader
	positions [maxSlots]position
}

type marksHeader struct {
	Version, Base, Count, Revision int64
	Node                           store.ID
}

// openMarks reads a damaged cell as zero, which makes a slot stale.
func openMarks(dir *pmem.Dir) (m *marks, existed bool, err error) {
	m = new(marks)
	mapping, err := dir.Map(marksFile)
	if existed = err == nil; existed {
		defer mapping.Release()
		cells := slices.Collect(slices.Chunk(mapping.Bytes(), cellSize))
		for i, cell := range cells[:min(len(cells), 1+maxSlots)] {
			if len(cell) == cellSize && crc.Of(cell[4:]) == binary.LittleEndian.Uint32(cell) {
				_, _ = binary.Decode(cell[4:], binary.LittleEndian, m.value(i)) // a cell has room
			}
		}
		if m.header.Version > marksVersion {
			return nil, true, fault.Invalid.Errorf("%s has format %d, and this release reads %d", dir.Path(marksFile), m.header.Version, marksVersion)
		}
		m.file, err = dir.Edit(marksFile)
	} else if errors.Is(err, fault.NotFound) {
		m.file, err = dir.Create(marksFile)
	}
	if err != nil {
		return nil, existed, err
	}
	m.header.Version = marksVersion
	cells := make([][]byte, 1+maxSlots)
	for i := range cells {
		cells[i] = m.cell(i)
	}
	if err := cmp.Or(m.file.WriteAt(0, cells...), m.file.Sync(), dir.Sync()); err != nil {
		return nil, existed, errors.Join(err, m.file.Close())
	}
	return m, existed, nil
}

func (m *marks) value(cell int) any {
	if cell == 0 {
		return &m.header
	}
	return &m.positions[cell-1]
}

func (m *marks) cell(i int) []byte {
	cell := make([]byte, cellSize)
	_, _ = binary.Encode(cell[4:], binary.LittleEndian, m.value(i)) // a cell has room
	binary.LittleEndian.PutUint32(cell, crc.Of(cell[4:]))
	return cell
}

// write needs no check: if it fails, the directory refuses all writes from then on.
func (m *marks) write(cell int) {
	_ = m.file.WriteAt(int64(cell)*cellSize, m.cell(cell))
	m.unsynced = true
}

func (m *marks) lastSeen() tick {
	m.mu.Lock()
	defer m.mu.Unlock()
	return tick{m.header.Node.String(), m.header.Count, m.header.Revision}
}

func (m *marks) lastBase() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.header.Base
}

func (m *marks) see(t tick) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t.Revision > max(m.header.Revision, m.header.Base) && m.header.Node.UnmarshalText([]byte(t.Node)) == nil {
		m.header.Count, m.header.Revision = t.Count, t.Revision
		m.write(0)
	}
}

// rebase starts on the history that follows a recovery.
func (m *marks) rebase(base int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.header = marksHeader{Version: marksVersion, Base: base}
	m.write(0)
}

func (m *marks) position(slot int) position {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.positions[slot]
}

func (m *marks) setPosition(slot int, p position) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.positions[slot] = p
	m.write(1 + slot)
}

// sync returns the positions that are durable, of the slots that have any.
func (m *marks) sync() (map[int]position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unsynced {
		if err := m.file.Sync(); err != nil {
			return nil, err
		}
		m.unsynced = false
	}
	durable := map[int]position{}
	for slot, p := range m.positions {
		if p != (position{}) {
			durable[slot] = p
		}
	}
	return durable, nil
}
