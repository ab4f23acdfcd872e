package arrowipc

// Half returns value i of an array of float16.
func (a *Array) Half(i int) float64 { return halfToFloat(le.Uint16(a.Bytes(i))) }

// RunAt returns where value i of a run-end encoded array is in Children[1].
func (a *Array) RunAt(i int) int {
	run, _ := a.runs(i, i+1)
	return run
}

// Extension returns the name of f's extension type, or "".
func (f *Field) Extension() string { return f.metadata(extensionName) }

// Offsets returns the Len+1 offsets of a Binary or List array, whose Width is O's.
func Offsets[O int32 | int64](a *Array) []O { return cast[O](a.Buffers[1])[a.Offset:][:a.Len+1] }
