// Package segment writes and maps immutable files of Arrow batches.
//
// A segment is an Arrow IPC stream from byte 0, with every buffer aligned to 64
// bytes, so any Arrow library can map it. After the end-of-stream mark comes an
// index: where each message lies, the rows of each batch, and a CRC32C for each
// header and each buffer. docs/formats.md has the layout.
//
// Opening checks the index and the schema. A buffer is checked when it is first
// part of a result, so a projection never reads the other columns, and a warm
// read costs a few loads.
package segment

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/fault"
)

const (
	magic   = "FLTD-SEG"
	version = 1

	entrySize   = 40
	sumSize     = 4
	trailerSize = 64
)

var (
	le = binary.LittleEndian

	errTruncated = errors.New("it has been truncated, or does not end as a segment does")
)

// entry locates one message: a framed header, then a body.
type entry struct {
	offset, bodySize int64
	firstSum         int64
	key              int64 // the row after a batch, or a dictionary's id
	frameSize        uint32
	frameSum         uint32
}

func (e entry) append(b []byte) []byte {
	for _, v := range [...]int64{e.offset, e.bodySize, e.firstSum, e.key} {
		b = le.AppendUint64(b, uint64(v))
	}
	return le.AppendUint32(le.AppendUint32(b, e.frameSize), e.frameSum)
}

// index is the end of a file, in place. Its entries are the schema, the batches
// in order, and then the dictionaries by id and offset.
type index struct {
	id                    [16]byte
	stream                []byte // without its end mark
	entries, sums         []byte
	batches, dictionaries int
}

func (x *index) entry(i int) entry {
	b := x.entries[i*entrySize:][:entrySize]
	word := func(i int) int64 { return int64(le.Uint64(b[8*i:])) }
	return entry{word(0), word(1), word(2), word(3), le.Uint32(b[32:]), le.Uint32(b[36:])}
}

func (x *index) batch(i int) entry      { return x.entry(1 + i) }
func (x *index) dictionary(i int) entry { return x.entry(1 + x.batches + i) }

// encode returns all that follows a stream of streamSize bytes.
func (x *index) encode(streamSize int64) [][]byte {
	parts := [][]byte{[]byte(arrowipc.EndOfStream), x.entries, x.sums}
	var sum uint32
	for _, part := range parts {
		sum = crc.Update(sum, part)
	}
	t := make([]byte, trailerSize)
	copy(t, x.id[:])
	le.PutUint64(t[16:], uint64(streamSize))
	le.PutUint64(t[24:], uint64(x.batches))
	le.PutUint64(t[32:], uint64(x.dictionaries))
	le.PutUint32(t[44:], sum)
	le.PutUint32(t[48:], version)
	le.PutUint32(t[52:], crc.Of(t[:52]))
	copy(t[56:], magic)
	return append(parts, t)
}

// endsWell touches the last page of a file. Truncation removes that page first,
// or zeroes the end of it.
func endsWell(file []byte) bool {
	return len(file) >= trailerSize && string(file[len(file)-len(magic):]) == magic
}

func readIndex(file []byte) (x index, err error) {
	if !endsWell(file) {
		return x, errTruncated
	}
	rest, t := file[:len(file)-trailerSize], file[len(file)-trailerSize:]
	if crc.Of(t[:52]) != le.Uint32(t[52:]) {
		return x, errors.New("its trailer fails its checksum")
	}
	if v := le.Uint32(t[48:]); v != version {
		return x, fault.Invalid.Errorf("it has format %d, from a newer flightd; this one reads format %d", v, version)
	}
	size, batches, dictionaries := le.Uint64(t[16:]), le.Uint64(t[24:]), le.Uint64(t[32:])
	const mark = uint64(len(arrowipc.EndOfStream))
	entries := (1 + batches + dictionaries) * entrySize
	if n := uint64(len(rest)); max(size, batches, dictionaries) > n || size+mark+entries > n {
		return x, errors.New("its index does not fit in it")
	}
	if crc.Of(rest[size:]) != le.Uint32(t[44:]) {
		return x, errors.New("its index fails its checksum")
	}
	return index{
		id: [16]byte(t), stream: rest[:size], entries: rest[size+mark:][:entries], sums: rest[size+mark+entries:],
		batches: int(batches), dictionaries: int(dictionaries),
	}, nil
}

// message returns the verified header and the unverified body of e.
func (x *index) message(e entry) (header, body []byte, err error) {
	const prefix = 8 // a frame's mark and length
	size, frameSize := int64(len(x.stream)), int64(e.frameSize)
	if e.offset < 0 || e.offset > size || e.bodySize < 0 || e.bodySize > size-e.offset-frameSize || frameSize < prefix ||
		(e.offset|frameSize|e.bodySize)%arrowipc.Alignment != 0 || e.firstSum < 0 || e.firstSum > int64(len(x.sums)) {
		return nil, nil, errors.New("its index points outside the stream")
	}
	frame := x.stream[e.offset:][:frameSize]
	if crc.Of(frame) != e.frameSum {
		return nil, nil, fmt.Errorf("the header at byte %d fails its checksum", e.offset)
	}
	return frame[prefix:], x.stream[e.offset+frameSize:][:e.bodySize], nil
}
