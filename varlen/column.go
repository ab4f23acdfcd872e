package varlen

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

const bufferSize = 256 << 10

// column is one of an array's two growing files. Bytes past the committed
// length mean nothing, so that appending in place is safe.
type column struct {
	dir  *pmem.Dir
	name string

	followed  pmem.Info    // the file that a follower opened
	file      *pmem.Writer // nil if read-only
	committed extent
	written   extent
	buffer    []byte // follows written
	// mappings has one entry for each size that the file has had at a commit,
	// since rows of the older ones may still be in use.
	mappings []*pmem.Mapping
	verified []atomic.Uint64 // as blocks has it
}

// open opens the file, whose committed extent has been read from the log.
func (c *column) open() (err error) {
	c.written = c.committed
	if !c.dir.ReadOnly() {
		c.file, err = c.dir.Edit(c.name)
		if errors.Is(err, fault.NotFound) && c.committed.length == 0 {
			c.file, err = c.dir.Create(c.name)
		}
	}
	if err == nil && c.committed.length > 0 {
		err = c.remap()
	}
	switch {
	case errors.Is(err, fault.NotFound):
		return fault.Corrupt.Errorf("%s is missing", c.dir.Path(c.name))
	case err == nil && int64(len(c.mapped())) < c.committed.length:
		return c.truncated(int64(len(c.mapped())))
	}
	return err
}

func (c *column) truncated(size int64) error {
	return fault.Corrupt.Errorf("%s is truncated to %d of its %d bytes", c.dir.Path(c.name), size, c.committed.length)
}

func (c *column) remap() error {
	m, err := c.dir.Map(c.name)
	if err == nil {
		c.mappings = append(c.mappings, m)
	}
	return err
}

func (c *column) mapped() []byte {
	if len(c.mappings) == 0 {
		return nil
	}
	return c.mappings[len(c.mappings)-1].Bytes()
}

func (c *column) size() int64 { return c.written.length + int64(len(c.buffer)) }

// reserve allocates n more bytes, so that appending them cannot find the disk full.
func (c *column) reserve(n int64) error {
	need := c.size() + n
	if need <= c.file.Size() {
		return nil
	}
	// Growing by a share keeps the number of mappings logarithmic. Near a full
	// disk, take what share there is.
	for ahead := max(need/4, blockSize); ; ahead /= 4 {
		if err := c.file.Resize(need + ahead); err == nil || ahead == 0 {
			return err
		}
	}
}

func (c *column) append(b []byte) error {
	if len(c.buffer)+len(b) > bufferSize {
		return c.write(b)
	}
	c.buffer = append(c.buffer, b...)
	return nil
}

func (c *column) appendInt(n int64) {
	c.buffer = binary.LittleEndian.AppendUint64(c.buffer, uint64(n))
}

// write writes the buffer and then b.
func (c *column) write(b []byte) error {
	if err := c.file.WriteAt(c.written.length, c.buffer, b); err != nil {
		return err
	}
	c.written.add(c.buffer)
	c.written.add(b)
	c.buffer = c.buffer[:0]
	return nil
}

// prepare makes all that was appended durable and mapped.
func (c *column) prepare() error {
	if c.size() == c.committed.length {
		return nil
	}
	if err := c.write(nil); err != nil {
		return err
	}
	if err := c.file.Sync(); err != nil || int64(len(c.mapped())) == c.file.Size() {
		return err
	}
	return c.remap()
}

func (c *column) rollback() { c.written, c.buffer = c.committed, c.buffer[:0] }

// blocks returns the committed bytes, which are items of a width.
func (c *column) blocks(width int64) *blocks {
	if words := len(c.committed.sums)/64 + 1; words > len(c.verified) {
		grown := make([]atomic.Uint64, 2*words)
		for i := range c.verified {
			grown[i].Store(c.verified[i].Load())
		}
		c.verified = grown
	}
	b := &blocks{extent: c.committed, path: c.dir.Path(c.name), width: width, verified: c.verified}
	if len(c.mappings) > 0 {
		b.mapping = c.mappings[len(c.mappings)-1]
	}
	return b
}

// close gives back the space that was reserved ahead, if trim is set.
func (c *column) close(trim bool) (err error) {
	for _, m := range c.mappings {
		m.Release()
	}
	if c.file == nil {
		return nil
	}
	if trim {
		err = c.file.Resize(c.committed.length)
	}
	return errors.Join(err, c.file.Close())
}
