package wal

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/pmem/pmemtest"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(d *pmem.Dir) (l *Log, records []string, err error) {
	l, err = Open(d, "log", func(r []byte) error {
		records = append(records, string(r))
		return nil
	})
	return l, records, err
}

func simulated(t *testing.T, unit int) (*pmemtest.Simulator, *Log) {
	sim := pmemtest.NewSimulator(unit)
	t.Cleanup(func() { ok(t, sim.Close()) })
	l, _, err := read(sim.Open(pmem.Options{}))
	ok(t, err)
	return sim, l
}

// recovered returns the records on a disk, and frees it.
func recovered(t *testing.T, sim *pmemtest.Simulator) []string {
	t.Helper()
	l, records, err := read(sim.Open(pmem.Options{}))
	ok(t, err)
	ok(t, errors.Join(l.Close(), sim.Close()))
	return records
}

func TestConcurrentAppendsOnDisk(t *testing.T) {
	d, err := pmem.Open(t.TempDir(), pmem.Options{})
	ok(t, err)
	l, _, err := read(d)
	ok(t, err)
	const writers, each = 16, 20
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				if err := l.Append([]byte{byte(w)}, nil, []byte{byte(i)}, make([]byte, i*i*w)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	size := l.Size()
	ok(t, l.Close())
	l, records, err := read(d)
	ok(t, err)
	var next [writers]int
	for _, r := range records {
		w := int(r[0])
		if i := next[w]; int(r[1]) != i || len(r) != 2+i*i*w {
			t.Fatalf("record %d of writer %d is wrong", i, w)
		}
		next[w]++
	}
	if len(records) != writers*each || l.Size() != size {
		t.Fatalf("got %d records in %d bytes, want %d in %d", len(records), l.Size(), writers*each, size)
	}
	ok(t, errors.Join(l.Close(), d.Close()))
}

// Each life of the log ends in a crash, from which the next one starts, so that
// torn tails are written over and recovery itself is interrupted.
func TestPowerLoss(t *testing.T) {
	for _, unit := range []int{pmemtest.Pages, pmemtest.Words} {
		r := rand.New(rand.NewPCG(uint64(unit), 0))
		sim := pmemtest.NewSimulator(unit)
		var before, after []string // the log holds one or the other
		for range 25 {
			var next *pmemtest.Simulator
			var nextBefore, nextAfter []string
			ops := 0
			sim.Intercept(func(op pmemtest.Op) error {
				if got := recovered(t, sim.Crash(r)); !slices.Equal(got, before) && !slices.Equal(got, after) {
					t.Fatalf("before %+v: got %d records, want %d or %d", op, len(got), len(before), len(after))
				}
				if ops++; r.IntN(ops) == 0 {
					if next != nil {
						ok(t, next.Close())
					}
					if nextBefore, nextAfter = before, after; r.IntN(2) == 0 {
						next = sim.Kill()
					} else {
						next = sim.Crash(r)
					}
				}
				return nil
			})
			l, records, err := read(sim.Open(pmem.Options{}))
			ok(t, err)
			before, after = records, records
			for range 5 {
				record := bytes.Repeat([]byte{byte(r.Int())}, r.IntN(1<<r.IntN(18)))
				if r.IntN(6) == 0 {
					after = []string{"", string(record)}
					ok(t, l.Rewrite([][]byte{nil, record}))
				} else {
					after = append(slices.Clip(before), string(record))
					ok(t, l.Append(record))
				}
				before = after
			}
			ok(t, errors.Join(l.Close(), sim.Close()))
			sim, before, after = next, nextBefore, nextAfter
		}
		ok(t, sim.Close())
	}
}

func sample(t *testing.T) (data []byte, records []string, used int) {
	sim, l := simulated(t, pmemtest.Pages)
	records = []string{"first", "", "a third record, which is the last"}
	for _, r := range records {
		ok(t, l.Append([]byte(r)))
	}
	m, err := sim.Open(pmem.Options{}).Map("log")
	ok(t, err)
	defer m.Release()
	ok(t, l.Close())
	return bytes.Clone(m.Bytes()[:l.Size()+64]), records, int(l.Size())
}

func scanAll(data []byte) (records []string, err error) {
	_, _, err = scan("the-file", data, func(r []byte) error {
		records = append(records, string(r))
		return nil
	})
	return records, err
}

func TestDamageNeverLosesARecordSilently(t *testing.T) {
	data, want, used := sample(t)
	expect := func(what string, data []byte) {
		got, err := scanAll(data)
		intact := err == nil && slices.Equal(got, want)
		reported := errors.Is(err, fault.Corrupt) && strings.Contains(err.Error(), "the-file")
		if !intact && !reported {
			t.Fatalf("%s: got %q, %v", what, got, err)
		}
	}
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		expect(fmt.Sprint("flipped bit ", bit), data)
		data[bit/8] ^= 1 << (bit % 8)
	}
	for size := range len(data) {
		expect(fmt.Sprint("cut at ", size), data[:size])
	}
	clear(data[fileHeaderSize : used-sealSize])
	expect("zeroed frames", data)
}

func TestSnapshot(t *testing.T) {
	data, want, used := sample(t)
	expect := func(pieces [][]byte, want []string) {
		t.Helper()
		if got, err := scanAll(bytes.Join(pieces, nil)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	expect(Snapshot(data), want)
	clear(data[used-sealSize:])
	expect(Snapshot(data), want)
	data[used-2*sealSize]++
	expect(Snapshot(data), want[:2])
	for _, at := range []int{fileHeaderSize, fileHeaderSize + frameHeaderSize + lengthSize} {
		data[at]++
		if _, err := scanAll(bytes.Join(Snapshot(data), nil)); !errors.Is(err, fault.Corrupt) {
			t.Fatalf("the copy hides damage at byte %d: %v", at, err)
		}
		data[at]--
	}
}

func TestNewerFormat(t *testing.T) {
	data, _, _ := sample(t)
	data[8]++
	le.PutUint32(data[20:], crc.Of(data[:20]))
	if _, err := scanAll(data); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "newer") {
		t.Fatal(err)
	}
}

func TestSmallRecordsCommitOnAFullDisk(t *testing.T) {
	sim, l := simulated(t, pmemtest.Pages)
	sim.Intercept(func(op pmemtest.Op) error {
		if op.Grows {
			return syscall.ENOSPC
		}
		return nil
	})
	count := 0
	for l.Append(make([]byte, 2*smallFrame)) == nil {
		count++
	}
	for _, err := range []error{l.Append(make([]byte, 2*smallFrame)), l.Rewrite(nil)} {
		if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "disk is full") {
			t.Fatal(err)
		}
	}
	small := 0
	for l.Append(make([]byte, 200)) == nil {
		small++
	}
	if small < 250 {
		t.Fatalf("only %d small records fitted", small)
	}
	sim.Intercept(nil)
	ok(t, errors.Join(l.Append(make([]byte, 2*smallFrame)), l.Close()))
	if got := recovered(t, sim.Kill()); len(got) != count+small+1 {
		t.Fatalf("got %d records, want %d", len(got), count+small+1)
	}
}

// After a failed sync the cache shows a frame that the disk does not have. A
// restart that builds on it must store it first.
func TestRestartAfterAFailedSync(t *testing.T) {
	sim, l := simulated(t, pmemtest.Pages)
	sim.Intercept(func(op pmemtest.Op) error {
		if op.Verb == pmemtest.SyncFile {
			return syscall.EIO
		}
		return nil
	})
	first := l.Append([]byte("in doubt"))
	sim.Intercept(nil)
	if second := l.Append([]byte("refused")); !errors.Is(first, fault.Unavailable) || !errors.Is(second, fault.Unavailable) {
		t.Fatal(first, second)
	}
	ok(t, l.Close())
	l, _, err := read(sim.Open(pmem.Options{}))
	ok(t, err)
	ok(t, errors.Join(l.Append([]byte("acknowledged")), l.Close()))
	if got := recovered(t, sim.Crash(rand.New(rand.NewPCG(0, 0)))); !slices.Equal(got, []string{"in doubt", "acknowledged"}) {
		t.Fatalf("got %q", got)
	}
}

func TestReadOnly(t *testing.T) {
	sim := pmemtest.NewSimulator(pmemtest.Pages)
	defer func() { ok(t, sim.Close()) }()
	d := sim.Open(pmem.Options{ReadOnly: true})
	if _, _, err := read(d); !errors.Is(err, fault.NotFound) {
		t.Fatal(err)
	}
	l, _, err := read(sim.Open(pmem.Options{}))
	ok(t, err)
	ok(t, errors.Join(l.Append([]byte("x")), l.Close()))
	sim.Intercept(func(op pmemtest.Op) error { return fmt.Errorf("unexpected %+v", op) })
	l, records, err := read(d)
	ok(t, err)
	if len(records) != 1 || l.Append(nil) == nil {
		t.Fatalf("got %q, or an append was accepted", records)
	}
	ok(t, l.Close())
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{200, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			d, err := pmem.Open(b.TempDir(), pmem.Options{})
			ok(b, err)
			l, _, err := read(d)
			ok(b, err)
			record := make([]byte, size)
			b.SetBytes(int64(size))
			for b.Loop() {
				ok(b, l.Append(record))
			}
			ok(b, errors.Join(l.Close(), d.Close()))
		})
	}
}
