package anf_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flightd/flightd/hll/anf"
)

func readGraphFile(t *testing.T, name string) []byte {
	folder := os.Getenv("FLIGHTD_TEST_DATA")
	if folder == "" {
		t.Skip("FLIGHTD_TEST_DATA names no folder of public data; see docs/architecture.md")
	}
	data, err := os.ReadFile(filepath.Join(folder, "graphs", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

type exactFigures struct {
	EffectiveDiameter float64 `json:"effective_diameter"`
	Pairs             anf.Neighbourhood
}

func TestRealGraphs(t *testing.T) {
	var graphs map[string]struct{ Directed, Undirected *exactFigures }
	if err := json.Unmarshal(readGraphFile(t, "exact.json"), &graphs); err != nil {
		t.Fatal(err)
	}
	for name, exact := range graphs {
		var g edgeList
		for line := range strings.Lines(string(readGraphFile(t, name))) {
			var source, target int64
			if _, err := fmt.Sscan(line, &source, &target); err == nil {
				g.add(source, target)
			}
		}
		t.Run(name+"/both", func(t *testing.T) { checkReal(t, g, anf.Both, exact.Undirected) })
		if exact.Directed != nil {
			t.Run(name+"/in", func(t *testing.T) { checkReal(t, g, anf.In, exact.Directed) })
			t.Run(name+"/out", func(t *testing.T) { checkReal(t, g, anf.Out, exact.Directed) })
		}
	}
}

func checkReal(t *testing.T, g edgeList, direction anf.Direction, exact *exactFigures) {
	result := run(t, g, anf.Options{LgK: 12, Direction: direction})
	f := result.Neighbourhood
	for round := range max(len(f), len(exact.Pairs)) {
		got, want := f[min(round, len(f)-1)], exact.Pairs[min(round, len(exact.Pairs)-1)]
		if !near(got, want, 0.05) {
			t.Errorf("round %d: %.0f pairs, want %.0f", round, got, want)
		}
	}
	if got := exact.Pairs.EffectiveDiameter(); math.Abs(got-exact.EffectiveDiameter) > 0.001 {
		t.Errorf("effective diameter of the exact pairs is %v, want %v", got, exact.EffectiveDiameter)
	}
	if got := f.EffectiveDiameter(); math.Abs(got-exact.EffectiveDiameter) > 0.2 {
		t.Errorf("effective diameter is %v, want %v", got, exact.EffectiveDiameter)
	}
	if got, want := f.MeanDistance(), exact.Pairs.MeanDistance(); !near(got, want, 0.02) {
		t.Errorf("mean distance is %v, want %v", got, want)
	}
	search := newOracle(g, direction)
	for i := 0; i < len(result.IDs); i += 199 {
		if got, want := measuresOf(result, i), search.exact(search.ids[i]); !nearNode(got, want, 0.05) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
