//go:build purego || !amd64

package crc

func fold(sum uint32, data []byte) (_ uint32, rest []byte) { return sum, data }
