// Package transform computes over chunked N-dimensional arrays, in bounded
// memory, without knowing where a chunk lives.
//
// Cells come from a [Source], which is asked for boxes and answers with views of
// what it holds. They go to a [Sink] as pieces, each inside one chunk of the
// result. [Join], [Reduce] and [Copy] describe the work between the two. Each
// makes a [Plan], which is a few short slices however large the arrays are.
//
// A plan runs tile by tile on all cores. A tile is one chunk of the result, or
// several where the inputs' chunks lie across it, as rows lie across columns.
// Each input of a tile takes one of two paths, which [Plan.Explain] counts:
//
//	direct    one chunk holds all of it, and is read where it lies
//	gathered  the runs of the chunks that overlap it are copied side by side
//
// Conversion, scaling, the function and any summary then happen in one pass, a
// few kilobytes at a time, so that no intermediate value leaves the cache.
//
// Types and values are those of NumPy: see [Func]. Cells are in the machine's
// byte order, and in C order within a box.
//
// A plan is immutable and may run many times, also concurrently. [Options] picks
// a part of it, so that several machines can share one plan.
package transform
