package anf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/flightd/flightd/internal/hllcore"
)

// DefaultLgK gives each node 256 registers, for a standard error of 6.5%.
const DefaultLgK = 8

// ErrInvalid is wrapped by the error for options that are out of range, edges
// of unequal length, and a graph of too many nodes: the limit is a little
// over four billion.
var ErrInvalid = errors.New("invalid HyperANF input")

// Direction says which distances a node's measures are about.
type Direction int

const (
	// In measures distances to the node, along the edges.
	In Direction = iota
	// Out measures distances from the node, along the edges.
	Out
	// Both treats the edges as undirected.
	Both
)

// Edges supplies a graph by calling add with one batch of edges after another,
// from source[i] to target[i], and returns the first error. Any int64 is a
// node id; duplicate edges and self-loops are harmless. add does not keep the
// slices, and must not be called concurrently.
type Edges func(add func(source, target []int64) error) error

// Allocator returns size bytes of zeroed, 8-byte-aligned memory, and a
// function that gives them back. size is positive.
type Allocator func(size int64) (memory []byte, release func(), err error)

// Options configure a run. The zero value is valid.
type Options struct {
	// LgK is the base-2 logarithm of the registers in a counter, from 4 to 21.
	// The default is DefaultLgK.
	LgK int
	// Direction defaults to In.
	Direction Direction
	// Seed chooses among runs whose errors are independent.
	Seed int64
	// Item, if set, gives the bytes that stand for a node in the counters, in place
	// of the function [Item] and Seed. It serves graphs whose nodes have names, and
	// were numbered for the run. The bytes must not be empty. It is called once for
	// each node, concurrently, after the edges have been read.
	Item func(id int64) []byte
	// MaxRounds ends the run after that round, so that only distances up to it
	// count. The default is no limit.
	MaxRounds int
	// Workers is the number of goroutines. The default is GOMAXPROCS.
	Workers int
	// Allocate provides the memory. The default is the Go heap.
	Allocate Allocator
	// Progress, if set, is called after each round. An error ends the run.
	Progress func(Round) error
}

// Round describes a finished round.
type Round struct {
	// Number counts from 0.
	Number int
	// Pairs estimates the ordered pairs of nodes within distance Number,
	// including each node with itself.
	Pairs float64
	// Changed is the number of nodes whose registers changed.
	Changed int
	// Last says that no round follows.
	Last bool
}

// Item returns the integer that stands for node id in the counters: id XOR
// the low 64 bits of seed × 0x9E3779B97F4A7C15. With seed 0 that is id.
//
// The product keeps the items of different seeds apart. XOR with a small seed
// itself would only permute consecutive ids, and repeat the same errors.
func Item(id, seed int64) int64 { return id ^ int64(uint64(seed)*0x9E3779B97F4A7C15) }

// Run reads edges once and runs HyperANF over them. The caller must close the
// result. On an error, such as that of a cancelled ctx, all memory has already
// been given back.
func Run(ctx context.Context, edges Edges, o Options) (result *Result, err error) {
	o.LgK = cmp.Or(o.LgK, DefaultLgK)
	o.Workers = cmp.Or(o.Workers, runtime.GOMAXPROCS(0))
	if err := o.check(); err != nil {
		return nil, err
	}
	mem := newArena(o.Allocate)
	defer func() {
		if result == nil {
			mem.releaseAll()
		}
	}()
	workers := pool{ctx, o.Workers}
	g, err := load(workers, mem, edges, o.Direction)
	if err != nil {
		return nil, err
	}
	c, err := newCounters(workers, mem, g, o.LgK, o.coupon)
	if err != nil {
		return nil, err
	}

	var pairs Neighbourhood
	for round := (Round{Pairs: float64(len(g.ids)), Changed: len(g.ids)}); ; {
		round.Last = round.Changed == 0 || o.MaxRounds > 0 && round.Number == o.MaxRounds
		pairs = append(pairs, round.Pairs)
		if o.Progress != nil {
			if err := o.Progress(round); err != nil {
				return nil, err
			}
		}
		if round.Last {
			return c.result(pairs), nil
		}
		if round, err = c.advance(round); err != nil {
			return nil, err
		}
	}
}

func (o Options) coupon(id int64) hllcore.Coupon {
	if o.Item != nil {
		return hllcore.HashBytes(o.Item(id))
	}
	return hllcore.HashInt64(Item(id, o.Seed), hllcore.Seed)
}

func (o Options) check() error {
	switch {
	case o.LgK < hllcore.MinLgK || o.LgK > hllcore.MaxLgK:
		return fmt.Errorf("%w: LgK is %d, but must be from %d to %d", ErrInvalid, o.LgK, hllcore.MinLgK, hllcore.MaxLgK)
	case o.Direction < In || o.Direction > Both:
		return fmt.Errorf("%w: Direction is %d, but must be In, Out or Both", ErrInvalid, o.Direction)
	case o.MaxRounds < 0:
		return fmt.Errorf("%w: MaxRounds is %d, but must not be negative", ErrInvalid, o.MaxRounds)
	case o.Workers < 0:
		return fmt.Errorf("%w: Workers is %d, but must not be negative", ErrInvalid, o.Workers)
	}
	return nil
}
