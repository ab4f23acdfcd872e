package formats

import (
	"slices"
	"strings"
)

// isQuotingUnknown reports whether the delimiter is one that many writers use
// with no quoting, and the user has not said which applies.
func (r *delimitedReader) isQuotingUnknown() bool {
	return r.opts.Quote == "" && !r.literalQuotes && (r.delimiter == '\t' || r.delimiter == '|')
}

// hasLiteralQuotes reports whether the survey removed quotes from a file whose
// writer does not quote, as a field shows that a quoting writer would have escaped.
func (r *delimitedReader) hasLiteralQuotes() bool {
	return r.isQuotingUnknown() && r.rows.strayQuoteLine > 0 && r.rows.enclosingQuoteLine > 0 &&
		!slices.ContainsFunc(r.header, func(c cell) bool { return c.quoted })
}

// couldBeSeveralRows reports whether the first and last lines of the current row
// would each be a whole row if quotes were ordinary text.
func (r *delimitedReader) couldBeSeveralRows() bool {
	if !r.isQuotingUnknown() {
		return false
	}
	lines := strings.FieldsFunc(r.rows.raw, func(c rune) bool { return c == '\n' || c == '\r' })
	isWholeRow := func(line string) bool { return strings.Count(line, string(r.delimiter))+1 >= r.required }
	return len(lines) > 1 && isWholeRow(lines[0]) && isWholeRow(lines[len(lines)-1])
}
