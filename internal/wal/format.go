package wal

import (
	"crypto/rand"
	"encoding/binary"

	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/fault"
)

const (
	magic   = "FLTD-LOG"
	version = 1

	fileHeaderSize  = 24
	frameHeaderSize = 24
	sealSize        = 8
	lengthSize      = 8
)

var (
	le    = binary.LittleEndian
	zeros [64 << 10]byte
)

// position is where the next frame goes.
type position struct {
	offset int64
	// number counts frames from a random start, so that neither a record's
	// contents nor a frame of an older file can pass for a frame or a seal.
	number uint64
}

func newFileHeader() ([]byte, position) {
	h := make([]byte, fileHeaderSize)
	copy(h, magic)
	le.PutUint32(h[8:], version)
	_, _ = rand.Read(h[12:20]) // never fails
	h[19] = h[19]&0x3f | 0x40  // far from the small numbers that fill records
	le.PutUint32(h[20:], crc.Of(h[:20]))
	return h, position{fileHeaderSize, le.Uint64(h[12:])}
}

// frame is the records that share one sync.
type frame struct {
	parts [][]byte // the first is left for the header
	size  int64    // of the payload
}

func (f *frame) add(parts ...[]byte) {
	if f.parts == nil {
		f.parts = append(f.parts, nil)
	}
	var n int64
	for _, p := range parts {
		n += int64(len(p))
	}
	f.parts = append(f.parts, le.AppendUint64(nil, uint64(n)))
	f.parts = append(f.parts, parts...)
	f.parts = append(f.parts, zeros[:-n&7])
	f.size += lengthSize + n + -n&7
}

// encode returns the frame without its seal.
func (f *frame) encode(number uint64) [][]byte {
	var sum uint32
	for _, p := range f.parts[1:] {
		sum = crc.Update(sum, p)
	}
	h := make([]byte, frameHeaderSize)
	le.PutUint64(h, ^number)
	le.PutUint64(h[8:], uint64(f.size))
	le.PutUint32(h[16:], sum)
	le.PutUint32(h[20:], crc.Of(h[:20]))
	f.parts[0] = h
	return f.parts
}

// next returns the position after a frame with size bytes of payload.
func (p position) next(size int64) position {
	return position{p.offset + frameHeaderSize + size + sealSize, p.number + 1}
}

// seal returns the word that ends the frame before p.
func (p position) seal() []byte { return le.AppendUint64(nil, p.number-1) }

// Encode returns, in pieces, a log file that holds records.
func Encode(records [][]byte) [][]byte {
	parts, _ := encode(records)
	return parts
}

func encode(records [][]byte) ([][]byte, position) {
	header, end := newFileHeader()
	parts := [][]byte{header}
	if len(records) > 0 {
		var f frame
		for _, r := range records {
			f.add(r)
		}
		parts = append(parts, f.encode(end.number)...)
		end = end.next(f.size)
		parts = append(parts, end.seal())
	}
	return append(parts, zeros[:reserve], zeros[:reserve]), end
}

// Snapshot returns, in pieces, a log file with the records that data has now.
// data must hold still during the call; the pieces view only those parts of it
// that later appends leave alone. Damage is copied, for the copy's reader to find.
func Snapshot(data []byte) [][]byte {
	last, end, err := scan("", data, nil)
	switch {
	case err != nil:
		return [][]byte{data}
	case last == end:
		return Encode(nil)
	}
	return [][]byte{data[:end.offset-sealSize], end.seal(), zeros[:reserve]}
}

// scan replays the records of a log file. It returns where its last frame
// starts and ends, which are the same if it has none. Without replay, it does
// not read the records of frames that have a seal.
func scan(path string, data []byte, replay func([]byte) error) (last, at position, err error) {
	if at, err = readFileHeader(path, data); err != nil {
		return last, at, err
	}
	for last = at; ; {
		rest := data[at.offset:]
		payload, state := readFrame(rest, at.number, replay == nil)
		switch {
		case state == truncated:
			return last, at, fault.Corrupt.Errorf("log %s is damaged: it is truncated at byte %d", path, len(data))
		case state == invalid && holdsSeal(rest, at.number):
			return last, at, fault.Corrupt.Errorf("log %s is damaged: the acknowledged record at byte %d fails its checksum", path, at.offset)
		case state == invalid:
			return last, at, nil
		}
		if err := replayFrame(path, at, payload, replay); err != nil {
			return last, at, err
		}
		last, at = at, at.next(int64(len(payload)))
	}
}

// readFileHeader returns the position of a log's first frame.
func readFileHeader(path string, data []byte) (position, error) {
	switch {
	case len(data) < fileHeaderSize || string(data[:8]) != magic || crc.Of(data[:20]) != le.Uint32(data[20:]):
		return position{}, fault.Corrupt.Errorf("log %s is damaged: its header is not valid", path)
	case le.Uint32(data[8:]) != version:
		return position{}, fault.Invalid.Errorf("log %s has format %d, from a newer flightd; this one reads format %d",
			path, le.Uint32(data[8:]), version)
	}
	return position{fileHeaderSize, le.Uint64(data[12:])}, nil
}

func replayFrame(path string, at position, payload []byte, replay func([]byte) error) error {
	for p := payload; len(p) > 0 && replay != nil; {
		n := le.Uint64(p)
		if p = p[lengthSize:]; n > uint64(len(p)) {
			return fault.Corrupt.Errorf("log %s is damaged: a record overruns the frame at byte %d", path, at.offset)
		}
		if err := replay(p[:n:n]); err != nil {
			return err
		}
		p = p[n+-n&7:]
	}
	return nil
}

type frameState int

const (
	whole frameState = iota
	invalid
	// truncated is never the work of a crash: space for a frame, its seal and one
	// more header is durable before the frame is written.
	truncated
)

func readFrame(b []byte, number uint64, trustSeal bool) ([]byte, frameState) {
	if len(b) < frameHeaderSize {
		return nil, truncated
	}
	h, b := b[:frameHeaderSize], b[frameHeaderSize:]
	size := le.Uint64(h[8:])
	switch {
	case le.Uint64(h) != ^number || crc.Of(h[:20]) != le.Uint32(h[20:]) || size%8 != 0:
		return nil, invalid
	case len(b) < sealSize || size > uint64(len(b)-sealSize):
		return nil, truncated
	case trustSeal && le.Uint64(b[size:]) == number:
	case crc.Of(b[:size]) != le.Uint32(h[16:]):
		return nil, invalid
	}
	return b[:size], whole
}

// holdsSeal reports whether b has the seal of frame number or of a later one,
// which proves that frame number was once durable.
func holdsSeal(b []byte, number uint64) bool {
	frames := uint64(len(b) / (frameHeaderSize + sealSize))
	for ; len(b) >= sealSize; b = b[sealSize:] {
		if le.Uint64(b)-number <= frames {
			return true
		}
	}
	return false
}
