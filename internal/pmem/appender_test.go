package pmem

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestAppenderKeepsEveryByte(t *testing.T) {
	d, r := onDisk(t, Options{}), rand.New(rand.NewPCG(1, 0))
	want := make([]byte, 5*hugePage+3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	for _, longest := range []int{1000, hugePage / 3, 3 * hugePage} {
		name := strconv.Itoa(longest)
		a, err := d.CreateAppender(name)
		ok(t, err)
		for rest := want; len(rest) > 0; {
			n := min(len(rest), r.IntN(longest))
			cut := r.IntN(n + 1)
			ok(t, a.Append([][]byte{rest[:cut], rest[cut:n]}))
			if rest = rest[n:]; a.Size() != int64(len(want)-len(rest)) {
				t.Fatalf("the size is %d with %d bytes to go", a.Size(), len(rest))
			}
			if a.block != nil && a.file.Size() > 4*hugePage && a.file.Size()%hugePage != 0 {
				t.Fatalf("a write ended at %d", a.file.Size())
			}
		}
		ok(t, errors.Join(a.Sync(), a.Close()))
		if !bytes.Equal(get(t, d, name), want) {
			t.Errorf("pieces of up to %d bytes came back changed", longest)
		}
	}
	if held.Load() != 0 {
		t.Errorf("%d blocks are still held", held.Load())
	}
}

func TestAppenderNeedsLentMemoryOnlyWhileItHoldsIt(t *testing.T) {
	d, r := onDisk(t, Options{}), rand.New(rand.NewPCG(2, 0))
	want := make([]byte, 6*hugePage+3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	a, err := d.CreateAppender("a")
	ok(t, err)
	var loans [][]byte
	borrowings := 0
	for rest := want; len(rest) > 0; {
		n := min(len(rest), r.IntN(hugePage/4))
		own, lent := bytes.Clone(rest[:n/3]), bytes.Clone(rest[n/3:n])
		a.Lend(lent)
		ok(t, a.Append([][]byte{own, lent[:len(lent)/20], lent[len(lent)/20:]}))
		if r.IntN(8) == 0 {
			a.GiveBack()
		}
		loans, rest = append(loans, own, lent), rest[n:]
		for _, loan := range loans {
			if a.Holds(loan) {
				borrowings++
			} else {
				clear(loan)
			}
		}
	}
	ok(t, errors.Join(a.Sync(), a.Close()))
	if !bytes.Equal(get(t, d, "a"), want) || borrowings == 0 {
		t.Errorf("the bytes came back changed, after %d borrowings", borrowings)
	}
}
