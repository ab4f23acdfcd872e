package transform

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestCancellationStopsWithinATile(t *testing.T) {
	const termCount = 200
	source := zeros(t, Float64, []int64{64 * batchCells}, []int64{64 * batchCells})
	for name, reduce := range map[string]*Reduce{"cells": nil, "sum": {Stat: Sum}, "median": {Stat: Median}} {
		ctx, cancel := context.WithCancel(t.Context())
		callCount := 0
		cancelling := NewFunc("cancelling", func(_, _, _ []float64) { callCount++; cancel() })
		p, err := Formula{
			Expr:   strings.Repeat("cancelling(", termCount) + "a" + strings.Repeat(", a)", termCount),
			Inputs: map[string]Input{"a": {Source: source}}, Funcs: []Func{cancelling}, Reduce: reduce,
		}.Plan()
		if err == nil {
			err = p.Run(ctx, discard, Options{Workers: 1})
		}
		if cancel(); !errors.Is(err, context.Canceled) || callCount > checkEveryInstructions {
			t.Errorf("%s: error %v after %d calls", name, err, callCount)
		}
	}
}
