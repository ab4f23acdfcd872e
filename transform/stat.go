package transform

// Stat is a way to turn many cells into one.
type Stat uint8

// The statistics. Their text forms are their names in lower case. One NaN makes
// all but Count, Any and All NaN, unless NaN is skipped.
const (
	Sum    Stat = iota // int64 or uint64, which wrap, or a compensated float64
	Min                // of the cells' type
	Max                // of the cells' type
	Mean               // float64
	Count              // int64
	Median             // float64; the mean of the middle two of an even number
	Var                // float64, from the cells' distances to a value near their mean
	Std                // float64
	Any                // bool: whether a cell is not zero
	All                // bool: whether no cell is zero
)

var statNames = []string{"sum", "min", "max", "mean", "count", "median", "var", "std", "any", "all"}

// ParseStat returns the statistic with the given name.
func ParseStat(name string) (Stat, error) {
	i, err := lookUp("statistic", name, statNames)
	return Stat(max(i, 0)), err
}

func (s Stat) String() string { return statNames[s] }

// Type returns the type of the statistic for cells of type t.
func (s Stat) Type(t Type) Type {
	switch s {
	case Sum:
		return t.wide()
	case Min, Max:
		return t
	case Count:
		return Int64
	case Any, All:
		return Bool
	}
	return Float64
}

// working returns the type in which an accumulator takes cells of type t.
func (s Stat) working(t Type) Type {
	switch {
	case s == Any || s == All:
		return Uint64
	case s == Min || s == Max || s == Sum && !t.IsFloat():
		return t.wide()
	case s != Median && t.native() == Float32:
		return Float32
	}
	return Float64
}

// finished returns the type in which an accumulator gives results for cells of type t.
func (s Stat) finished(t Type) Type {
	if s == Count {
		return Int64
	}
	return s.working(t).wide()
}

// columns returns the most 64-bit words that an accumulator keeps for each result.
func (s Stat) columns() int {
	if s == Var || s == Std {
		return 4
	}
	return 3
}
