package varlen

import (
	"errors"
	"sync/atomic"

	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

const blockSize = 64 << 10

// extent describes the first length bytes of a file.
type extent struct {
	length int64
	sums   []uint32 // of the full blocks
	tail   uint32   // of the rest
}

func (e *extent) add(b []byte) {
	for len(b) > 0 {
		n := min(int64(len(b)), blockSize-e.length%blockSize)
		e.tail = crc.Update(e.tail, b[:n])
		if e.length += n; e.length%blockSize == 0 {
			e.sums, e.tail = append(e.sums, e.tail), 0
		}
		b = b[n:]
	}
}

// blocks is the bytes of a file as of one commit, each block of which is verified
// when it is first read.
type blocks struct {
	extent
	path    string
	width   int64 // of an item
	mapping *pmem.Mapping
	// verified has a bit for each block but the last. Later commits share it.
	verified []atomic.Uint64
	// The last block may grow, and is the one that a truncation can zero in part
	// without a fault. So each view verifies it for itself.
	lastVerified atomic.Bool
}

func (b *blocks) bytes() []byte {
	if b.length == 0 {
		return nil
	}
	return b.mapping.Bytes()[:b.length]
}

// retain returns a copy of b that stays mapped until it is released.
func (b *blocks) retain() *blocks {
	if b.mapping != nil {
		b.mapping.Retain()
	}
	return &blocks{extent: b.extent, path: b.path, width: b.width, mapping: b.mapping, verified: b.verified}
}

func (b *blocks) release() {
	if b.mapping != nil {
		b.mapping.Release()
	}
}

// sound is a shortcut past check, for items [from, to) in one verified block.
func (b *blocks) sound(from, to int64) bool {
	block := uint64(from*b.width) / blockSize
	return uint64(to*b.width) <= (block+1)*blockSize && b.verified[block/64].Load()>>(block%64)&1 != 0
}

// check verifies the blocks of items [from, to) that have not been verified yet.
func (b *blocks) check(from, to int64) error {
	if from == to {
		return nil
	}
	for block, end := from*b.width/blockSize, to*b.width; block*blockSize < end; block++ {
		last := (block+1)*blockSize >= b.length
		word, bit := &b.verified[block/64], uint64(1)<<(block%64)
		if word.Load()&bit != 0 || last && b.lastVerified.Load() {
			continue
		}
		if err := b.verify(block); err != nil {
			return err
		}
		if last {
			b.lastVerified.Store(true)
		} else {
			word.Or(bit)
		}
	}
	return nil
}

func (b *blocks) verify(block int64) error {
	want := b.tail
	if block < int64(len(b.sums)) {
		want = b.sums[block]
	}
	from, to := block*blockSize, min((block+1)*blockSize, b.length)
	err := pmem.Guard(func() error {
		if crc.Of(b.bytes()[from:to]) != want {
			return errors.New("wrong checksum")
		}
		return nil
	})
	if err != nil {
		return public(fault.Corrupt.Errorf("%s, bytes %d to %d: %w", b.path, from, to, err))
	}
	return nil
}
