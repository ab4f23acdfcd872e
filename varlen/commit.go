package varlen

import (
	"bytes"
	"encoding/binary"

	"github.com/flightd/flightd/internal/fault"
)

// format is the version of the commit record, which docs/formats.md draws.
const format = 1

// recordHead is the fixed start of a commit record. The checksums of the blocks
// that the commit filled follow, first the offsets' and then the values'.
type recordHead struct {
	Format  uint32
	Element [12]byte // Arrow's name for the type, padded with zeros
	Columns [2]struct {
		Length int64
		Tail   uint32
	}
}

func elementName[T Element]() (name [12]byte) {
	copy(name[:], elementType[T]().Name())
	return name
}

// record describes what has been written. Unless it is complete, it omits the
// checksums that earlier records hold.
func (a *Array[T]) record(complete bool) []byte {
	head := recordHead{Format: format, Element: elementName[T]()}
	for i, c := range a.columns() {
		head.Columns[i].Length, head.Columns[i].Tail = c.written.length, c.written.tail
	}
	b, _ := binary.Append(nil, binary.LittleEndian, &head) // fails only for types of no fixed size
	for _, c := range a.columns() {
		sums := c.written.sums
		if !complete {
			sums = sums[len(c.committed.sums):]
		}
		for _, sum := range sums {
			b = binary.LittleEndian.AppendUint32(b, sum)
		}
	}
	return b
}

// readHead returns the head of a record in the log at path, and the rest.
func readHead(path string, b []byte) (head recordHead, rest []byte, err error) {
	if len(b) >= 4 && binary.LittleEndian.Uint32(b) != format {
		return head, nil, fault.Invalid.Errorf("%s has format %d; this release reads format %d", path, binary.LittleEndian.Uint32(b), format)
	}
	n, err := binary.Decode(b, binary.LittleEndian, &head)
	if err != nil {
		return head, nil, fault.Corrupt.Errorf("%s has a short record", path)
	}
	return head, b[n:], nil
}

func (a *Array[T]) replay(record []byte) error {
	path := a.dir.Path(logName)
	head, b, err := readHead(path, record)
	if err != nil {
		return err
	}
	if head.Element != elementName[T]() {
		return fault.Invalid.Errorf("%s holds %s, not %s", a.dir.Path(""), bytes.TrimRight(head.Element[:], "\x00"), elementType[T]().Name())
	}
	for i, c := range a.columns() {
		e, next := &c.committed, head.Columns[i]
		if next.Length < e.length || next.Length/blockSize-int64(len(e.sums)) > int64(len(b)/4) {
			return fault.Corrupt.Errorf("%s has a record that does not follow from the one before", path)
		}
		for e.length, e.tail = next.Length, next.Tail; int64(len(e.sums)) < e.length/blockSize; b = b[4:] {
			e.sums = append(e.sums, binary.LittleEndian.Uint32(b))
		}
	}
	return nil
}

// Commit makes the rows appended so far durable, and then visible. If the disk
// is full they stay appended, for another Commit or a Rollback. After any other
// failure the array refuses writes until it is opened again, and then may or
// may not have them.
func (a *Array[T]) Commit() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.writable(); err != nil || a.offsets.size() == a.offsets.committed.length {
		return err
	}
	for _, c := range a.columns() {
		if err := c.prepare(); err != nil {
			return public(err)
		}
	}
	if err := a.log.Append(a.record(false)); err != nil {
		return public(err)
	}
	for _, c := range a.columns() {
		c.committed = c.written
	}
	a.publish()
	if sums := int64(len(a.offsets.committed.sums) + len(a.values.committed.sums)); a.log.Size() > a.logSlack+8*sums {
		// The commit stands either way, and the next one tries again.
		_ = a.log.Rewrite([][]byte{a.record(true)})
	}
	return nil
}

// Rollback discards the rows appended since the last commit.
func (a *Array[T]) Rollback() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.offsets.rollback()
	a.values.rollback()
}
