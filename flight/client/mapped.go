package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// mappedScan is the source that reads a table's files. It maps all of them
// before the first batch, so that no drop or compaction can take one away
// later, and if it cannot, leaves the whole scan to the socket.
type mappedScan struct {
	ctx     context.Context
	client  *Client
	request protocol.TableMap
	socket  source

	started, mapped bool
	left            []*mappedPart
}

func (m *mappedScan) next() (*arrowipc.Batch, func(), error) {
	if !m.started {
		_ = m.start() // an error that matters will stop the socket too
	}
	if !m.mapped {
		return m.socket.next()
	}
	if err := m.ctx.Err(); err != nil {
		return nil, nil, err
	}
	for len(m.left) > 0 && m.left[0].Rows == 0 {
		m.left[0].release()
		m.left = m.left[1:]
	}
	if len(m.left) == 0 {
		return nil, nil, io.EOF
	}
	part := m.left[0]
	b, err := part.next()
	if err != nil {
		return nil, nil, badReply(fmt.Errorf("%s: %w", part.Path, err))
	}
	part.users.Add(1)
	return b, part.release, nil
}

// start maps all the files, or says why it cannot.
func (m *mappedScan) start() error {
	m.started = true
	var reply protocol.TableMapping
	if err := m.client.act(m.ctx, false, "table.map", m.request, &reply); err != nil {
		return err
	}
	if reply.Reason != "" {
		return unmappable(m.request.Name, reply.Reason)
	}
	for _, place := range reply.Parts {
		part, err := mapPart(place)
		if err != nil {
			if errors.Is(err, fs.ErrPermission) || errors.Is(err, errOtherFile) {
				m.client.noMapping.Store(true)
			}
			m.close()
			return unmappable(m.request.Name, err)
		}
		m.left = append(m.left, part)
	}
	m.mapped = true
	return nil
}

func unmappable(table string, reason any) error {
	return invalidf("table %q cannot be mapped: %v", table, reason)
}

func (m *mappedScan) close() {
	for _, part := range m.left {
		part.release()
	}
	m.left = nil
	m.socket.close()
}

// A mappedPart counts down Skip and Rows as it is read.
type mappedPart struct {
	protocol.MappedPart
	file    []byte
	users   atomic.Int64 // the scan, and each record
	unread  []byte
	decoder *arrowipc.Decoder
}

var errOtherFile = errors.New("the path leads to another file here than on the server")

func mapPart(place protocol.MappedPart) (*mappedPart, error) {
	// In a container the path may be anything, such as a FIFO that would block.
	fd, err := unix.Open(place.Path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, err
	}
	if uint64(stat.Dev) != place.Device || stat.Ino != place.Inode || stat.Size != place.Size { //nolint:unconvert // Dev is 32 bits on macOS
		return nil, errOtherFile
	}
	p := &mappedPart{MappedPart: place, decoder: arrowipc.NewDecoder(replyLimits)}
	if p.file, err = unix.Mmap(fd, 0, int(stat.Size), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, err
	}
	p.users.Store(1)
	if err := p.seek(); err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

func (p *mappedPart) release() {
	if p.users.Add(-1) == 0 {
		_ = unix.Munmap(p.file) // fails only for what is not a mapping
	}
}

// seek reads the schema and moves towards the first row.
func (p *mappedPart) seek() error {
	header, _, rest, err := arrowipc.Unframe(p.file)
	if err != nil {
		return err
	}
	if _, err := p.decoder.Decode(header, nil); err != nil {
		return err
	}
	if p.Offset < 0 || p.Offset > p.Size || p.Row < 0 || p.Skip < 0 || p.Rows < 0 {
		return errors.New("the rows lie outside the file")
	}
	p.unread = p.file[p.Offset:]
	if p.decoder.Schema().HasDictionaries() { // they may be anywhere before
		p.unread, p.Skip = rest, p.Row
	}
	return nil
}

func (p *mappedPart) next() (*arrowipc.Batch, error) {
	for {
		header, body, rest, err := arrowipc.Unframe(p.unread)
		if err != nil {
			return nil, err
		}
		if header == nil {
			return nil, fmt.Errorf("the file ends %d rows early", p.Rows)
		}
		p.unread = rest
		b, err := p.decode(header, body)
		if err != nil {
			return nil, err
		}
		if b == nil {
			continue
		}
		start := min(p.Skip, int64(b.Rows))
		rows := min(p.Rows, int64(b.Rows)-start)
		p.Skip, p.Rows = p.Skip-start, p.Rows-rows
		if rows > 0 {
			return b.Slice(int(start), int(start+rows)), nil
		}
	}
}

// decode trusts the values where it can, since the server has verified them.
func (p *mappedPart) decode(header, body []byte) (*arrowipc.Batch, error) {
	schema := p.decoder.Schema()
	if schema.HasDictionaries() {
		return p.decoder.Decode(header, body)
	}
	rows, columns, err := schema.View(header, body, nil, nil, false, nil)
	return &arrowipc.Batch{Schema: schema, Rows: rows, Columns: columns}, err
}
