//go:build purego || !(amd64 || arm64)

package registers

func vectorKernels() []kernels { return nil }

func prefetch([]byte) {}
