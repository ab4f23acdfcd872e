package formats

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

// A dialect is what the start of a delimited file says about all of it.
type dialect struct {
	delimiter byte
	comments  bool
	firstLine int      // of the data; what lies above is title and header
	names     []string // empty for a column without one
	required  int      // cells that each row must have
	oddLine   int      // the first row's, if most others have another width
	header    []cell   // or nil
	edges     bool     // the first two columns are node ids

	literalQuotes bool
	hasTableNames bool // names are verbatim those of ReadOptions.Like
}

type sampledRow struct {
	line  int
	cells []cell
}

func count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}

// filled counts the cells that hold something.
func (r sampledRow) filled() int { return count(r.cells, func(c cell) bool { return c.text != "" }) }

// values counts the cells that look like data rather than names.
func (r sampledRow) values() int { return count(r.cells, func(c cell) bool { return isValue(c.text) }) }

// width leaves out empty cells at the end.
func (r sampledRow) width() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1].text == "" {
		n--
	}
	return n
}

func (r sampledRow) isComment() bool { return strings.HasPrefix(r.cells[0].text, "#") }

func (r sampledRow) isEdge() bool {
	return len(r.cells) >= 2 && isInteger(r.cells[0].text) && isInteger(r.cells[1].text)
}

// A sample is the first rows of a file, split at one candidate delimiter.
type sample struct {
	delimiter byte
	comments  bool
	rows      []sampledRow
	err       error // what ended the sample early
	width     int   // the most common number of cells
	agree     int   // how many rows have that many
	ambiguity error // set if another delimiter fits as well
}

func takeSample(head *text, opts *ReadOptions, delimiter byte, comments bool) sample {
	window := *head
	if window.err == nil {
		window.err = io.ErrShortBuffer // keeps to the text that has been read
	}
	s := sample{delimiter: delimiter, comments: comments}
	r := rows{text: &window, opts: opts, delimiter: delimiter, comments: comments, literalQuotes: opts.Quote == "none"}
	widths := map[int]int{}
	for len(s.rows) < 200 {
		if s.err = r.next(); s.err != nil {
			break
		}
		s.rows = append(s.rows, sampledRow{r.at, slices.Clone(r.cells)})
		n := len(r.cells)
		if widths[n]++; widths[n] > s.agree || widths[n] == s.agree && n > s.width {
			s.width, s.agree = n, widths[n]
		}
	}
	return s
}

// share is the part of the rows that agree on having several columns.
func (s sample) share() float64 {
	if s.width < 2 {
		return 0
	}
	return float64(s.agree) / float64(len(s.rows))
}

// mostly reports whether at least half of the rows pass a test.
func (s sample) mostly(test func(sampledRow) bool) bool {
	n := count(s.rows, test)
	return n > 0 && 2*n >= len(s.rows)
}

var excelSeparator = regexp.MustCompile(`^"?(?i:sep)=([ -~\t])"?[\r\n]`)

var impliedDelimiters = map[Format]byte{CSV: ',', TSV: '\t'}

// chooseDelimiter picks the delimiter under which most rows are equally wide.
func chooseDelimiter(head *text, format Format, opts *ReadOptions) sample {
	candidates := []byte{'\t', ';', ',', '|'}
	if opts.Delimiter != 0 {
		candidates = []byte{opts.Delimiter}
	} else if m := excelSeparator.FindStringSubmatch(head.rest); m != nil {
		candidates = []byte(m[1])
	} else if implied, ok := impliedDelimiters[format]; ok && opts.Like != nil {
		if s := takeSample(head, opts, implied, false); s.matchTableNames(opts) != nil {
			return s
		}
	}
	var best sample
	for i, d := range candidates {
		s := takeSample(head, opts, d, d == whitespace)
		// Comments are certain only in an edge list: other data may start with #.
		if bare := takeSample(head, opts, d, true); format == Edges || bare.isEdgeList() || bare.isCommentedEdges(s) {
			s = bare
		}
		if i == 0 || s.beats(best) {
			best = s
		}
	}
	if len(candidates) == 1 {
		return best
	}
	// Spaces also occur inside text, so they separate only numbers.
	spaced := takeSample(head, opts, whitespace, true)
	numeric := spaced.mostly(func(r sampledRow) bool {
		return !slices.ContainsFunc(r.cells, func(c cell) bool { return !isPlainNumber(c.text) })
	})
	isOneColumn := best.share() == 0
	isSpaced := isOneColumn && numeric && spaced.share() > 0
	implied, hasImplied := impliedDelimiters[format]
	if isOneColumn && format == Edges || isSpaced && !hasImplied || numeric && spaced.isEdgeList() && spaced.share() >= best.share() {
		return spaced
	}
	if isOneColumn && format != TSV {
		best = takeSample(head, opts, ',', false)
	}
	// The extension says that spaces are text, as in a column of phone numbers.
	if isSpaced && len(spaced.rows[0].cells) == spaced.width && (opts.Like == nil || opts.Like.NumFields() > 1) {
		if spaced.rows[0].values() > 0 || opts.Like != nil {
			return spaced
		}
		best.ambiguity = lineErrorf(spaced.rows[0].line, "the rows could be one column of text, or %d columns of numbers with the delimiter space; pass %s",
			spaced.width, opts.formatChoice("delimiter", "space", strings.Replace(string(implied), "\t", "tab", 1)))
	}
	return best
}

// isEdgeList reports whether the rows are pairs of integers with no header.
func (s sample) isEdgeList() bool {
	return s.width == 2 && s.mostly(sampledRow.isEdge) && s.rows[0].isEdge()
}

// isCommentedEdges reports whether the rows start with two integers, and what
// lies above them in whole is comments, none of which names the columns.
func (s sample) isCommentedEdges(whole sample) bool {
	return s.mostly(sampledRow.isEdge) && s.rows[0].isEdge() && s.rows[0].line > 1 && !slices.ContainsFunc(whole.rows, func(r sampledRow) bool {
		return r.line < s.rows[0].line && r.width() >= s.rows[0].width() && r.values() == 0
	})
}

// beats prefers agreement, and then more columns unless the rival explains
// the extra ones: the commas of "1,5;2,5" are decimal marks.
func (s sample) beats(rival sample) bool {
	if s.share() != rival.share() || s.share() == 0 {
		return s.share() > rival.share()
	}
	return s.width > rival.width && rival.rows[len(rival.rows)-1].values() == 0
}

// sniff finds the delimiter, any title, and the header.
func sniff(head *text, format Format, opts *ReadOptions) (*dialect, error) {
	s := chooseDelimiter(head, format, opts)
	// The first row may be longer than the window.
	for len(s.rows) < 2 && errors.Is(s.err, io.ErrShortBuffer) {
		if err := head.more(); err != nil {
			return nil, err
		}
		s = chooseDelimiter(head, format, opts)
	}
	if excelSeparator.MatchString(head.rest) && len(s.rows) > 0 && s.rows[0].line == 1 {
		s.rows = s.rows[1:]
	}
	switch {
	case len(s.rows) == 0 && !errors.Is(s.err, io.EOF):
		return nil, s.err
	case len(s.rows) == 0:
		return nil, fault.Invalid.Errorf("the file has no rows")
	case strings.HasPrefix(s.rows[0].cells[0].text, "```"):
		return nil, lineErrorf(s.rows[0].line, "a Markdown code fence; remove it and the closing one")
	case s.ambiguity != nil:
		return nil, s.ambiguity
	}
	tableNames := s.matchTableNames(opts)
	if n := s.titleRows(); n > 0 && opts.Skip == nil && opts.Header == "" && tableNames == nil {
		opts.notef("the table starts on line %d; left out the title above it, %s (%s keeps it)",
			s.rows[n].line, excerpt(s.rows[0].cells[0].text), opts.formatOption("skip", "none"))
		s.rows = s.rows[n:]
	}
	first := s.rows[0]
	d := &dialect{delimiter: s.delimiter, comments: s.comments, firstLine: first.line, required: len(first.cells), literalQuotes: opts.Quote == "none"}
	if len(first.cells) != s.width {
		d.oddLine = first.line
	}
	headed := tableNames != nil
	if !headed {
		var err error
		if headed, err = hasHeader(s.rows, opts); err != nil {
			return nil, err
		}
	}
	d.names = make([]string, len(first.cells))
	d.edges = format == Edges || !headed && first.isEdge() && (first.width() == 2 || s.delimiter == whitespace && s.mostly(sampledRow.isEdge))
	if d.edges && len(first.cells) < 2 {
		return nil, lineErrorf(first.line, "an edge needs two node ids, but there is only %s", excerpt(first.cells[0].text))
	}
	if d.edges {
		d.names[0], d.names[1], d.required = "src", "dst", max(2, first.width())
	}
	if headed {
		d.firstLine, d.required = first.line+1, first.width()
		d.setNames(first.cells, opts)
	}
	if tableNames != nil {
		d.names, d.hasTableNames = tableNames, true
	}
	return d, nil
}

// setNames takes the names from a header, and numbers those that repeat.
func (d *dialect) setNames(header []cell, opts *ReadOptions) {
	taken := map[string]int{} // by name, the number of its latest repeat
	for i, c := range header {
		c.text = strings.Clone(c.text) // not to keep the window alive
		d.header, d.names[i] = append(d.header, c), strings.TrimSpace(c.text)
		taken[d.name(i)] = 0
	}
	for i := range header {
		name := d.name(i)
		for taken[name]++; taken[name] > 1; taken[name]++ {
			d.names[i] = fmt.Sprint(name, "_", taken[name])
			if _, used := taken[d.names[i]]; !used {
				opts.notef("column %d is also named %s, so it became %s", i+1, excerpt(name), excerpt(d.names[i]))
				break
			}
		}
	}
}

func (d *dialect) name(i int) string {
	if d.names[i] == "" && !d.hasTableNames {
		return fmt.Sprintf("column%d", i+1)
	}
	return d.names[i]
}
