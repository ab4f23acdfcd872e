// Package filter evaluates conditions in SQL on Arrow batches.
//
// [New] binds a condition to a schema, and refuses all that could go wrong: after
// it, evaluation fails only if it is cancelled.
// The result is a tree of tests over operands. A test
// fills a block of rows with true, false or null, and an operand fills a vector,
// each through one typed loop.
//
// Every operand is exact, a float, or bytes. An exact one is an integer times a
// unit that is known when binding: 1/100 for a decimal of two places, 86400
// seconds for a date. Its block is int64 while that is enough, and big integers
// otherwise, so nothing overflows. Floats are compared by integer keys, in which
// NaN equals itself and exceeds every number.
//
// A comparison with constants becomes membership of a set of ranges. The same set
// decides from a batch's least and greatest values that none or all of its rows
// match ([Filter.Decide]), and tells a sorted store where to look
// ([Filter.Ranges]).
package filter
