package graphs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/work"
)

// idType returns the type of key that a column's node ids become, or "".
func idType(f *arrowipc.Field) string {
	switch f = cmp.Or(f.Dictionary, f); {
	case f.IsInteger():
		return "int64"
	case f.IsString():
		return "string"
	case f.Layout != arrowipc.Null && sketch.HoldsBytes(f):
		return "binary"
	}
	return ""
}

// names numbers the nodes of a graph whose ids are strings or binaries, from 0 as
// they first appear.
type names struct {
	keyColumns []protocol.KeyColumn
	numbers    map[string]int64
	all        sketch.Blobs
}

func newNames(idType string) *names {
	return &names{keyColumns: []protocol.KeyColumn{{Name: "key", Type: idType}}, numbers: map[string]int64{}}
}

// number returns the numbers of a column of ids, which starts at a table's row first.
func (n *names) number(name string, column *arrowipc.Array, first int) ([]int64, error) {
	numbers := make([]int64, column.Len)
	for row := range numbers {
		id := column.Bytes(row)
		number, known := n.numbers[string(id)]
		if numbers[row] = number; known {
			continue
		}
		if len(id) == 0 || len(id) > sketch.MaxKeyBytes {
			return nil, fault.Invalid.Errorf("column %.64q, row %d has %d bytes, and a node id needs 1 to %d", name, first+row, len(id), sketch.MaxKeyBytes)
		}
		numbers[row] = int64(n.all.Len())
		n.numbers[string(id)] = numbers[row]
		n.all.Append(id)
		if len(n.all.Values)+n.all.Len() > sketch.MaxBatchBytes {
			return nil, fault.Invalid.Errorf("the distinct node ids up to row %d take more than 1 GiB, which is the limit; number them first", first+row)
		}
	}
	return numbers, nil
}

// item returns what stands for a node in the counters: its id and then, unless it
// is 0, the seed.
func (n *names) item(number, seed int64) []byte {
	id := slices.Clip(n.all.At(int(number)))
	if seed == 0 {
		return id
	}
	return binary.LittleEndian.AppendUint64(id, uint64(seed))
}

// sorted returns the ids in ascending order, as keys of columns, and their numbers.
func (n *names) sorted(ctx context.Context, columns sketch.Columns) (keys sketch.Keys, numbers []int32, err error) {
	numbers = make([]int32, n.all.Len())
	for i := range numbers {
		numbers[i] = int32(i)
	}
	err = work.SortFunc(ctx, numbers, func(a, b int32) int { return bytes.Compare(n.all.At(int(a)), n.all.At(int(b))) })
	if err != nil {
		return keys, nil, err
	}
	ids := new(n.all.Pick(numbers)).Array()
	ids.Field = columns[0]
	err = columns.Encode(&keys, []*arrowipc.Array{ids}, func(row int) int { return row })
	return keys, numbers, err
}
