package anf

// Result has an entry for each node in each of its columns, from IDs to
// Registers. They are valid until Close. A node's measures are estimates over
// the nodes at a finite distance from or to it, by the run's direction.
type Result struct {
	// IDs ascend.
	IDs []int64
	// Reachable counts those nodes, and the node itself.
	Reachable []float64
	// DistanceSum adds up their distances.
	DistanceSum []float64
	// Harmonic adds up the reciprocals of their distances.
	Harmonic []float64
	// Registers holds the final counters in turn, 2^LgK bytes each.
	Registers []byte

	// Arcs is the number of edges read, or twice that with direction Both.
	Arcs int
	// Neighbourhood has the Pairs of each round.
	Neighbourhood Neighbourhood

	mem *arena
}

// Closeness is (Reachable - 1) / DistanceSum for the ith node, from 0 to 1. It
// is 0 for a node that reaches no other.
func (r *Result) Closeness(i int) float64 {
	if r.DistanceSum[i] == 0 {
		return 0
	}
	return min(1, (r.Reachable[i]-1)/r.DistanceSum[i])
}

// Lin is Lin's centrality of the ith node, Reachable² / DistanceSum. It is 1
// for a node that reaches no other.
func (r *Result) Lin(i int) float64 {
	if r.DistanceSum[i] == 0 {
		return 1
	}
	return r.Reachable[i] * r.Reachable[i] / r.DistanceSum[i]
}

// Close gives back the memory of the columns, and empties them.
func (r *Result) Close() {
	r.mem.releaseAll()
	*r = Result{Arcs: r.Arcs, Neighbourhood: r.Neighbourhood, mem: r.mem}
}

// Neighbourhood is a neighbourhood function: element t is the number of
// ordered pairs of nodes within distance t, including each node with itself.
type Neighbourhood []float64

// MeanDistance is the mean over connected pairs of different nodes, or 0 if
// there are none.
func (f Neighbourhood) MeanDistance() float64 {
	sum := 0.0
	for t := 1; t < len(f); t++ {
		sum += float64(float64(t) * (f[t] - f[t-1]))
	}
	if sum == 0 {
		return 0
	}
	return sum / (f[len(f)-1] - f[0])
}

// EffectiveDiameter is the distance within which 90% of connected pairs lie,
// interpolated linearly between whole distances.
func (f Neighbourhood) EffectiveDiameter() float64 {
	for t := 1; t < len(f); t++ {
		if most := float64(0.9 * f[len(f)-1]); f[t-1] < most && most <= f[t] {
			return float64(t-1) + (most-f[t-1])/(f[t]-f[t-1])
		}
	}
	return 0
}
