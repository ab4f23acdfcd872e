package formats

import (
	"regexp"
	"slices"
	"strings"
)

// matchTableNames returns the names of the table's columns if the first row is
// those, apart from surrounding spaces. It is then the header, whatever it looks like.
func (s sample) matchTableNames(opts *ReadOptions) []string {
	if len(s.rows) == 0 || opts.Header == "no" {
		return nil
	}
	var header, names []string
	for _, c := range s.rows[0].cells {
		header = append(header, strings.TrimSpace(c.text))
	}
	for _, f := range opts.listExpectedFields(header) {
		names = append(names, f.Name)
	}
	if !slices.EqualFunc(header, names, func(a, b string) bool { return a == strings.TrimSpace(b) }) {
		return nil
	}
	return names
}

// titleRows counts the rows above the table: those that are comments or at
// most half full, if a full row of names follows them.
func (s sample) titleRows() int {
	for i, r := range s.rows[:min(len(s.rows), 50)] {
		if len(r.cells) == s.width && r.values() == 0 && r.filled() >= max(2, r.width()-1) && 2*r.filled() > s.width {
			// Among rows of text, only a gap or a comment tells names from data.
			if i == 0 || s.rows[i-1].line+1 < r.line || s.rows[i-1].isComment() || i+1 < len(s.rows) && s.rows[i+1].values() > 0 {
				return i
			}
			return 0
		}
		if i > 0 && s.rows[i-1].line+1 < r.line && s.rows[i-1].filled() == 1 && r.values() == s.width && s.width > 1 {
			return i // a title, a gap, and data with no header
		}
		sparse := 2*r.filled() <= s.width || r.filled() == 2 && s.width == 3 // a label and its value
		if !sparse && !r.isComment() || isValue(r.cells[0].text) {
			break
		}
	}
	return 0
}

// isNonValue reports whether c is a spelling of null, NaN or infinity, which neither names a column nor shows its type.
func isNonValue(c cell) bool {
	return c.text != "" && !isValue(c.text) && (isMissing(c.text) || isPlainNumber(c.text))
}

// joinedNumbers matches numbers with no words among them, and captures what follows the first.
var joinedNumbers = regexp.MustCompile(`^[-+]?[\d.]+(?:[eE][-+]?\d+)?([^\pL\d.])(?:\d[eE][-+]?\d|\PL)*[\d.]\PL*$`)

// hasHeader tells names from data: names are not numbers, dates or booleans.
func hasHeader(rows []sampledRow, opts *ReadOptions) (bool, error) {
	first, choice := rows[0], opts.formatChoice("header", "yes", "no")
	isAllText := !slices.ContainsFunc(rows, func(r sampledRow) bool { return r.values() > 0 })
	switch separator := joinedNumbers.FindStringSubmatch(first.cells[0].text); {
	case opts.Header != "":
		return opts.Header == "yes", nil
	case isAllText && separator != nil:
		return false, lineErrorf(first.line, "%s could be a column name, a value, or numbers with the delimiter %q; pass %s, or %s",
			excerpt(first.cells[0].text), separator[1], opts.formatOption("delimiter", strings.Replace(separator[1], " ", "space", 1)), choice)
	case first.values() == 0 && first.width() == 1 && len(first.cells) > 1 && len(rows) > 1 && rows[1].width() > 1:
		return false, lineErrorf(first.line, "%s could be a title or the only column name; pass %s or %s",
			excerpt(first.cells[0].text), opts.formatSkip(first.line), opts.formatOption("header", "yes"))
	case isAllText && len(rows) > 1:
		// Nothing but text: the first row may be data, as when a graph's node comes again.
		for _, c := range first.cells[:min(3, first.width())] {
			if i := slices.IndexFunc(rows[1:], func(r sampledRow) bool { return !c.empty() && slices.Contains(r.cells, c) }); i >= 0 {
				return false, lineErrorf(first.line, "this row could be column names or data, as %s comes again on line %d; pass %s",
					excerpt(c.text), rows[1+i].line, choice)
			}
		}
		opts.notef("took line %d for the names of the columns; pass %s if it is data", first.line, opts.formatOption("header", "no"))
		return true, nil
	case first.values() == 0:
		return true, nil
	case first.values()+count(first.cells, isNonValue) == first.filled() && first.cells[0].text != "":
		return false, nil
	}
	value := first.cells[slices.IndexFunc(first.cells, func(c cell) bool { return isValue(c.text) })]
	return false, lineErrorf(first.line, "this row could be column names or data, as it holds %s; pass %s, or %s if it is neither",
		excerpt(value.text), choice, opts.formatSkip(first.line))
}
