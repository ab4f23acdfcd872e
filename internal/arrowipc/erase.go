package arrowipc

// Erase returns a with zeros in place of the values for which hidden is true. Strings and
// lists keep their lengths, and a dictionary keeps its entries until a [Trimmer] removes
// them. The result is a itself if those values are zero already.
func (a *Array) Erase(hidden []bool) (*Array, error) {
	all := []Run{{0, 0, a.Len}}
	copied, err := gather([]*Array{a}, all)
	if err != nil || !copied.blank(hidden) {
		return a, err
	}
	return gather([]*Array{copied}, all)
}
