package sketch

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/store"
)

// A log record is its kind and its number of rows, as two uint32, then the rows'
// keys, and then what the kind adds.
const (
	recordAdd    = 1 // a coupon for each key
	recordMerge  = 2 // rows+1 int32 offsets, and the stored sketches they delimit
	recordDelete = 3 // nothing
	// recordEncoded is added to the kind if the keys are not int64s, but rows+1
	// int32 offsets and the bytes that they delimit, padded to a multiple of four.
	recordEncoded = 16
)

// record is one batch of changes. It views its source's memory.
type record struct {
	kind     uint32
	keys     Keys
	coupons  []hllcore.Coupon
	sketches Blobs
	// mayWait lets adds wait instead of being chained.
	mayWait bool
}

func (r *record) encode() [][]byte {
	kind, keys := r.kind, &r.keys.Encoded
	if r.keys.encoded() {
		kind += recordEncoded
	}
	return [][]byte{
		binary.LittleEndian.AppendUint64(nil, uint64(r.keys.Len())<<32|uint64(kind)),
		arrow.GetBytes(r.keys.Ints), arrow.GetBytes(keys.Offsets), keys.Values, make([]byte, -len(keys.Values)&3),
		arrow.GetBytes(r.coupons), arrow.GetBytes(r.sketches.Offsets), r.sketches.Values,
	}
}

// recordReader takes the parts of a record in turn.
type recordReader struct {
	rest  []byte
	short bool
}

func (r *recordReader) take(n int) (part []byte) {
	if r.short = r.short || n < 0 || n > len(r.rest); r.short {
		return make([]byte, 8)
	}
	part, r.rest = r.rest[:n], r.rest[n:]
	return part
}

func (r *recordReader) blobs(n int) (b Blobs) {
	b.Offsets = arrow.GetData[int32](r.take(4 * (n + 1)))
	b.Values = r.take(int(b.Offsets[len(b.Offsets)-1]))
	return b
}

func decodeRecord(data []byte) (r record, err error) {
	in := recordReader{rest: data}
	header := in.take(8)
	kind, n := binary.LittleEndian.Uint32(header), int(binary.LittleEndian.Uint32(header[4:]))
	if r.kind = kind &^ recordEncoded; r.kind == kind {
		r.keys.Ints = arrow.GetData[int64](in.take(8 * n))
	} else {
		r.keys.Encoded = in.blobs(n)
		in.take(-len(r.keys.Encoded.Values) & 3)
	}
	switch r.kind {
	case recordAdd:
		r.coupons = arrow.GetData[hllcore.Coupon](in.take(4 * n))
	case recordMerge:
		r.sketches = in.blobs(n)
	}
	if in.short || len(in.rest) > 0 || r.kind < recordAdd || r.kind > recordDelete {
		return r, fault.Corrupt.Errorf("a log record of kind %d and %d bytes is not one that this release writes", kind, len(data))
	}
	return r, nil
}

// apply puts a record in the overlays of partitions, and returns how much they
// grew. It cannot be cancelled: the record is in the log already.
func apply(spec *Spec, partitions []partition, r *record) (grown int64, err error) {
	var growth atomic.Int64
	err = byPartition(context.Background(), spec, r.keys, func(w *worker, i int32, keys *Keys, rows []int32) error {
		summed := *r
		summed.keys = *keys
		growth.Add(partitions[i].apply(w, &summed, rows))
		return nil
	})
	return growth.Load(), err
}

func (p *partition) apply(w *worker, r *record, rows []int32) (grown int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.current()
	if r.mayWait && o.used == 0 && o.waiting.adds+len(rows) <= maxWaiting {
		o.waiting.append(r.keys.Ints, r.coupons, rows)
	} else {
		o.chainWaiting(w)
		o.apply(w, r, rows)
	}
	return o.growth()
}

// shardID identifies a shard. It names the shard's logs and hidden dataset.
type shardID struct {
	contents store.ID
	slot     int
}

const (
	datasetPrefix = "sketches/"
	logSuffix     = ".sketchlog"
)

func (id shardID) dataset() string {
	return fmt.Sprintf("%s%s-%d", datasetPrefix, id.contents, id.slot)
}

func (id shardID) log(number int64) string {
	return fmt.Sprintf("%s-%d-%d%s", id.contents, id.slot, number, logSuffix)
}

// contentsOf returns the contents that a hidden dataset or a log belongs to.
func contentsOf(name string) (contents store.ID, ok bool) {
	text, _, _ := strings.Cut(strings.TrimPrefix(name, datasetPrefix), "-")
	return contents, contents.UnmarshalText([]byte(text)) == nil
}

// parseDataset is the inverse of shardID.dataset.
func parseDataset(name string) (id shardID, ok bool) {
	_, slot, _ := strings.Cut(name, "-")
	_, err := fmt.Sscanf(slot, "%d", &id.slot)
	id.contents, ok = contentsOf(name)
	return id, ok && err == nil && id.dataset() == name
}

// parseLog is the inverse of shardID.log.
func parseLog(name string) (id shardID, number int64, ok bool) {
	_, rest, _ := strings.Cut(name, "-")
	_, err := fmt.Sscanf(rest, "%d-%d", &id.slot, &number)
	id.contents, ok = contentsOf(name)
	return id, number, ok && err == nil && id.log(number) == name
}
