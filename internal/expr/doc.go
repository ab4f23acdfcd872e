// Package expr parses the expressions that requests carry into one kind of tree.
//
// A formula has Python's grammar, and transform gives it NumPy's types. A
// condition has SQL's grammar, and the package filter gives it SQL's types and
// nulls. Parameters become literals as the text is parsed, so a user's value is
// never read as syntax.
//
// Every error names a position. A tree is within [MaxDepth] and [MaxNodes], so
// it is safe to walk by recursion.
package expr
