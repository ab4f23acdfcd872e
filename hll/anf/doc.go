// Package anf estimates distances and centralities in a large graph with
// HyperANF (Boldi, Rosa and Vigna).
//
// Every node has a counter: the registers of a HyperLogLog sketch. In round 0
// it holds the node itself. In each later round it takes in the counters that
// its neighbours had a round earlier, so after round t it holds the nodes
// within distance t, and its growth in that round is the number at distance
// exactly t. The run ends with the first round that changes no register.
// Estimates have a relative standard error of about 1.04/√(2^LgK).
//
// # Memory
//
// Everything that grows with the graph comes from [Options.Allocate]. Given
// file-backed mappings, it handles graphs larger than the heap. The rounds
// need 2×2^LgK + 44 bytes a node and 4 an arc. Loading needs up to 100 bytes
// a node and 14 an arc, and gives the excess back before counters are made.
// A run with many rounds in which little changes also reverses the graph, for
// 8 more bytes a node and 4 an arc.
//
// # Repeating a run
//
// The result depends only on the set of edges, the direction, LgK and the
// seed: not on the order of edges, the number of workers or the processor.
// A node's counter starts as a DataSketches HLL sketch of the 64-bit integer
// [Item](id, seed), so any system that can union those sketches reaches the
// same registers.
package anf
