package table

import (
	"slices"
	"testing"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/protocol"
)

var idAndCopy = arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("id"), arrowipc.NumberField[int64]("copy"))

// counting is a source whose two columns hold each row's number, in batches of
// different lengths, as the files of an edited table may have.
type counting struct {
	Source
	values []int64
	cuts   [2]int64
	reads  int
}

func newCounting(rows int, cuts [2]int64) *counting {
	c := &counting{values: make([]int64, rows), cuts: cuts}
	for i := range c.values {
		c.values[i] = int64(i)
	}
	return c
}

func (c *counting) end(start, stop int64, column int) int64 {
	return min(stop, start-start%c.cuts[column]+c.cuts[column])
}

func (c *counting) Read(start, stop int64, s Selection) (*arrowipc.Batch, error) {
	c.reads++
	return arrowipc.NewBatch(idAndCopy.Project(s.Columns), arrowipc.Numbers(c.values[start:c.end(start, stop, s.Columns[0])])), nil
}

func (c *counting) Bounds(start, stop int64, l filter.Leaf) (filter.Bounds, int64, error) {
	stop = c.end(start, stop, l.Column)
	return l.Measure(arrowipc.Numbers(c.values[start:stop])), stop - start, nil
}

// sift returns the batches of the column "copy" where a condition holds.
func sift(t *testing.T, src *counting, where string) (batches [][]int64) {
	f, err := filter.New(protocol.Condition{Where: where}, idAndCopy)
	if err != nil {
		t.Fatal(err)
	}
	q := Query{Columns: []int{1}, Numbered: true, Schema: idAndCopy}
	s := sieve{Query: q, src: src, stop: int64(len(src.values)), emit: func(b *arrowipc.Batch) error {
		values, numbers := arrowipc.Values[int64](b.Columns[0]), arrowipc.Values[int64](b.Columns[1])
		if !slices.Equal(values, numbers) {
			t.Errorf("the rows %v have the numbers %v", values, numbers)
		}
		batches = append(batches, values)
		return nil
	}}
	if err := Matches(t.Context(), src, 0, s.stop, f, s.add); err != nil || s.flush() != nil {
		t.Fatal(err)
	}
	return batches
}

func TestBoundsSkipBatchesAndWholeOnesAreNotCopied(t *testing.T) {
	src := newCounting(10_000, [2]int64{100, 100})
	batches := sift(t, src, "id BETWEEN 250 AND 549")
	if got := slices.Concat(batches...); !slices.Equal(got, src.values[250:550]) {
		t.Errorf("got %v", got)
	}
	if src.reads != 2+4 {
		t.Errorf("there were %d reads, for two batches to test and four to send", src.reads)
	}
	for _, b := range batches {
		if &b[0] != &src.values[b[0]] {
			t.Errorf("the batch from row %d is a copy", b[0])
		}
	}
}

func TestScatteredRowsAreJoinedAcrossAnyBatches(t *testing.T) {
	for _, cuts := range [][2]int64{{100, 100}, {7, 100}, {100, 7}, {64, 99}} {
		src := newCounting(1000, cuts)
		want := slices.DeleteFunc(slices.Clone(src.values), func(id int64) bool { return id%50 > 2 && (id < 333 || id > 666) })
		batches := sift(t, src, "id % 50 <= 2 OR id BETWEEN 333 AND 666")
		if got := slices.Concat(batches...); !slices.Equal(got, want) {
			t.Errorf("batches of %v: got %v", cuts, got)
		}
		if len(batches[0]) < 12 {
			t.Errorf("batches of %v: the first rows were not joined: %v", cuts, batches[0])
		}
	}
}
