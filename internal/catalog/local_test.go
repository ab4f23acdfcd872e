package catalog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/flightd/flightd/internal/pmem"
)

func open(t *testing.T, dir *pmem.Dir) *Local {
	c, err := OpenLocal(dir)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSwapIsAllOrNothing(t *testing.T) {
	c := open(t, pmem.Volatile())
	a, b := Record{Key: "a"}, Record{Key: "b"}
	if err := c.Swap(t.Context(), a.Put([]byte("1"))); err != nil {
		t.Fatal(err)
	}
	if err := c.Swap(t.Context(), b.Put([]byte("2")), a.Check()); !errors.Is(err, ErrConflict) {
		t.Fatalf("Swap with a stale check = %v", err)
	}
	if records, _ := c.List(t.Context(), ""); len(records) != 1 {
		t.Errorf("records = %v", records)
	}
}

func TestConcurrentSwapsSurviveRewritesAndReopening(t *testing.T) {
	const writers, increments = 8, 100
	dir := pmem.Volatile()
	c := open(t, dir)
	filler := []byte(strconv.Quote(strings.Repeat("x", 8<<10)))
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for done := 0; done < increments; {
				counter, _ := c.Get(t.Context(), "counter")
				own, _ := c.Get(t.Context(), fmt.Sprint("own/", w))
				n, _ := strconv.Atoi(string(counter.Value))
				if err := c.Swap(t.Context(), counter.Put([]byte(strconv.Itoa(n+1))), own.Put(filler)); err == nil {
					done++
				} else if !errors.Is(err, ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	if size := c.log.Size(); size > 2*rewriteSlack {
		t.Errorf("the log has grown to %d bytes", size)
	}
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	c = open(t, dir)
	counter, _ := c.Get(t.Context(), "counter")
	if own, _ := c.List(t.Context(), "own/"); string(counter.Value) != strconv.Itoa(writers*increments) || len(own) != writers {
		t.Errorf("counter = %s, with %d other records", counter.Value, len(own))
	}
}
