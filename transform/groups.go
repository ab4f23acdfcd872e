package transform

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/flightd/flightd/layout"
)

// groups is the labels along one axis of a reduction.
type groups struct {
	axis   int
	count  int64
	labels []int64
	runs   []span // of equal labels, sorted by label and then by place
}

// newGroups checks the groups of a reduction whose axes have been checked.
func newGroups(r Reduce, shape []int64) (*groups, error) {
	if len(r.Axes) == 0 {
		return nil, fmt.Errorf("%w: groups label the first of axes, and there are none", layout.ErrGeometry)
	}
	g := &groups{axis: (r.Axes[0] + len(shape)) % len(shape), count: r.GroupCount, labels: r.Groups}
	if int64(len(g.labels)) != shape[g.axis] {
		return nil, fmt.Errorf("%w: groups has %d labels, and axis %d has %d cells", layout.ErrGeometry, len(g.labels), g.axis, shape[g.axis])
	}
	for i, label := range g.labels {
		if r.GroupCount == 0 {
			g.count = max(g.count, label+1)
		}
		switch {
		case label < -1 || label >= g.count:
			return nil, fmt.Errorf("%w: groups has the label %d; labels count from 0 up to the number of groups, and -1 is none", layout.ErrGeometry, label)
		case label == -1:
		case i > 0 && label == g.labels[i-1]:
			g.runs[len(g.runs)-1].end++
		default:
			g.runs = append(g.runs, span{int64(i), int64(i) + 1})
		}
	}
	slices.SortStableFunc(g.runs, func(a, b span) int { return cmp.Compare(g.labels[a.start], g.labels[b.start]) })
	return g, nil
}

// firstEmpty returns the least label that no index has, or -1.
func (g *groups) firstEmpty() int64 {
	var next int64
	for _, run := range g.runs {
		if g.labels[run.start] == next {
			next++
		}
	}
	if next < g.count {
		return next
	}
	return -1
}

func (g *groups) runsOf(labels span) []span {
	find := func(label int64) int {
		return sort.Search(len(g.runs), func(i int) bool { return g.labels[g.runs[i].start] >= label })
	}
	return g.runs[find(labels.start):find(labels.end)]
}

// hull returns the least span that holds the indices with some labels.
func (g *groups) hull(labels span) (hull span) {
	for i, run := range g.runsOf(labels) {
		if i == 0 {
			hull = run
		}
		hull = span{min(hull.start, run.start), max(hull.end, run.end)}
	}
	return hull
}

// spans returns the indices with some labels, in order.
func (g *groups) spans(labels span) (spans []span) {
	for _, run := range slices.SortedFunc(slices.Values(g.runsOf(labels)), func(a, b span) int { return cmp.Compare(a.start, b.start) }) {
		if last := len(spans) - 1; last >= 0 && spans[last].end == run.start {
			spans[last].end = run.end
		} else {
			spans = append(spans, run)
		}
	}
	return spans
}
