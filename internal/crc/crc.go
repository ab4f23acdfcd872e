// Package crc computes CRC-32C, which guards every stored byte.
//
// hash/crc32 reads three places at once, which defeats the processor's prefetching. So
// on data that is not in the cache, as a mapped file's is not, a kernel that reads
// straight through is several times faster.
package crc

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Of returns the checksum of data.
func Of(data []byte) uint32 { return Update(0, data) }

// Update returns the checksum of the bytes that gave sum, and then data.
func Update(sum uint32, data []byte) uint32 {
	sum, rest := fold(sum, data)
	return crc32.Update(sum, castagnoli, rest)
}
