package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/flightd/flightd/flight/client"
)

// renderGraphReport returns what anf prints.
func renderGraphReport(w io.Writer, r client.GraphReport) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s, %s, direction %s\n\n", counted(int64(r.Nodes), "node"), counted(int64(r.Arcs), "arc"), r.Direction)
	if chart := distanceChart(r.Neighbourhood); len(chart.rows) > 0 {
		out.WriteString(chart.render(w) + "\n")
	}
	fmt.Fprintf(&out, "mean distance       %.2f\neffective diameter  %.2f  (90%% of connected pairs are this close)\n", r.MeanDistance, r.EffectiveDiameter)
	if len(r.Top) > 0 {
		top := newGrid("node>", "harmonic>", "closeness>", "reachable>")
		for _, n := range r.Top {
			id := fmt.Sprint(n.Key)
			if binary, ok := n.Key.([]byte); ok {
				id = hex.EncodeToString(binary)
			}
			top.add(id, fmt.Sprintf("%.1f", n.Harmonic), fmt.Sprintf("%.3f", n.Closeness), humanCount(int64(math.Round(n.Reachable))))
		}
		out.WriteString("\nHighest harmonic centrality\n" + top.render(w))
	}
	return out.String()
}

// distanceChart draws the pairs at each distance, given those within each.
// Long graphs get several distances to a bar.
func distanceChart(within []float64) *grid {
	const maxBars, barWidth = 20, 40
	last := len(within) - 1
	for last > 0 && within[last] == within[last-1] {
		last--
	}
	step := max(1, (last+maxBars-1)/maxBars)
	var pairs []float64
	for from := 0; from < last; from += step {
		pairs = append(pairs, max(0, within[min(from+step, last)]-within[from]))
	}
	g := newGrid("distance>", "pairs>", "share>", "")
	for i, n := range pairs {
		label := strconv.Itoa(i*step + 1)
		if to := min((i+1)*step, last); to > i*step+1 {
			label += "-" + strconv.Itoa(to)
		}
		eighths := int(math.Round(8 * barWidth * n / slices.Max(pairs)))
		bar := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
		g.add(label, humanCount(int64(math.Round(n))), fmt.Sprintf("%.1f%%", 100*n/(within[last]-within[0])), bar)
	}
	return g
}
