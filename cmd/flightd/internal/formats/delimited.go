package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/fault"
)

// delimitedReader reads CSV, TSV and edge lists.
type delimitedReader struct {
	*dialect
	opts *ReadOptions
	rows rows

	profiles []profile // by column of the file
	bare     bool      // some value has no quotes, so quotes mean text

	mergedLines    LineRange // the first row whose lines could also be rows of their own
	omittedRowLine int       // the first row of only delimiters between rows of data

	targets   []target
	builder   *array.RecordBuilder
	appenders []appender
}

func (s *Source) readDelimited(head *text) (TableReader, error) {
	d, err := sniff(head, s.format, &s.opts)
	if err != nil {
		return nil, err
	}
	r := &delimitedReader{dialect: d, profiles: make([]profile, len(d.names))}
	err = r.pass(s, r.survey)
	if r.hasLiteralQuotes() {
		r.opts.notef("read quotes as ordinary text, because that on line %d does not enclose its field (%s removes those that do)",
			r.rows.strayQuoteLine, r.opts.formatOption("quote", "double"))
		d.literalQuotes = true
		r = &delimitedReader{dialect: d, profiles: make([]profile, len(d.names))}
		err = r.pass(s, r.survey)
	}
	if err != nil {
		return nil, err
	}
	if lines := r.mergedLines; lines.First > 0 {
		return nil, lineErrorf(lines.First, "a field starts with a quote that is closed on line %d, so these lines could be one row or several; pass %s if quotes are ordinary text, or %s",
			lines.Last, r.opts.formatOption("quote", "none"), r.opts.formatOption("quote", "double"))
	}
	if r.omittedRowLine > 0 {
		r.opts.notef("left out the rows whose fields are all empty, such as line %d (%s loads them as nulls)", r.omittedRowLine, r.opts.formatOption("skip", "none"))
	}
	return r, r.pass(s, r.plan)
}

// pass goes back to the start of the file, and calls work.
func (r *delimitedReader) pass(s *Source, work func() error) error {
	t, err := s.rewind()
	if err != nil {
		return err
	}
	r.opts, r.rows = &s.opts, rows{text: t, opts: &s.opts, delimiter: r.delimiter, comments: r.comments, literalQuotes: r.literalQuotes}
	r.rows.keepEmptyRows = s.opts.Skip != nil && len(s.opts.Skip) == 0
	return work()
}

// next returns the next row of data, with one cell for each column.
func (r *delimitedReader) next() ([]cell, error) {
	for r.rows.at = 0; r.rows.at < r.firstLine; {
		if err := r.rows.next(); err != nil {
			return nil, err
		}
	}
	cells := r.rows.cells
	if n := len(cells); n != len(r.names) {
		if n < r.required || (sampledRow{cells: cells}).width() > len(r.names) {
			fix := "correct the line or pass " + r.opts.formatSkip(r.rows.at)
			if r.oddLine > 0 {
				fix = fmt.Sprintf("check line %d, which sets the width, and pass %s if it is a title", r.oddLine, r.opts.formatSkip(r.oddLine))
			}
			if r.isQuotingUnknown() && strings.Contains(r.rows.raw, `"`) {
				fix += ", or " + r.opts.formatOption("quote", "none") + " if quotes are ordinary text"
			}
			return nil, lineErrorf(r.rows.at, "expected %d fields but found %d, starting with %s; %s", len(r.names), n, excerpt(cells[0].text), fix)
		}
		cells = append(cells, make([]cell, max(0, len(r.names)-n))...)[:len(r.names)]
	}
	for i, c := range cells {
		if slices.Contains(r.opts.Nulls, c.text) {
			cells[i] = cell{}
		}
	}
	return cells, nil
}

var totalsLabel = regexp.MustCompile(`(?i)^((grand|sub) ?)?(totals?|sum|summe|gesamt):?$`)

// survey is the first pass: it profiles every column.
func (r *delimitedReader) survey() error {
	var first sampledRow
	var label string // the first cell of the latest row that has text
	seen, last := 0, 0
	for ; ; seen++ {
		cells, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if seen == 0 {
			first, r.rows.emptyRowLine = sampledRow{r.rows.at, slices.Clone(cells)}, 0
		}
		r.omittedRowLine = r.rows.emptyRowLine
		if r.rows.line > r.rows.at+1 && r.mergedLines.First == 0 && r.couldBeSeveralRows() {
			r.mergedLines = LineRange{r.rows.at, r.rows.line - 1}
		}
		if label = ""; r.opts.Skip == nil && len(cells) > 1 && slices.Equal(cells, r.header) {
			return lineErrorf(r.rows.at, "the header comes again, as in joined files; name the files instead, or %s", r.formatSkipAdvice(r.rows.at))
		}
		for i, c := range cells {
			r.profiles[i].add(c, r.rows.at)
			r.bare = r.bare || !c.quoted && c.text != ""
			label = cmp.Or(label, c.text)
			if r.edges && i < 2 && !isInteger(c.text) && r.opts.Like == nil && r.opts.Keys == nil && r.opts.findRequestedType(r.name(i)) == nil {
				if n, ok := parseNumber(c.text, '.'); !ok || !n.whole {
					return lineErrorf(r.rows.at, "%s is not an integer node id; correct the line, or pass %s or %s",
						excerpt(c.text), r.opts.formatSkip(r.rows.at), r.opts.formatType(r.name(i), "TYPE"))
				}
			}
		}
		last = r.rows.at
	}
	if r.opts.Skip != nil || seen < 3 {
		return nil
	}
	if r.header != nil && r.isSecondHeader(first) && !r.isTextInTable(first.line) {
		return lineErrorf(first.line, "this row has text above every column of numbers or dates, like units or a second header; %s", r.formatSkipAdvice(first.line))
	}
	if totalsLabel.MatchString(label) && len(r.names) > 1 && !r.isTextInTable(last) {
		return lineErrorf(last, "%s looks like a row of totals; %s", excerpt(label), r.formatSkipAdvice(last))
	}
	return nil
}

func (r *delimitedReader) formatSkipAdvice(line int) string {
	return fmt.Sprintf("pass %s to leave it out, or %s to load it", r.opts.formatSkip(line), r.opts.formatOption("skip", "none"))
}

// isTextInTable reports whether a line alone makes some columns text, and the
// table has them all as text. The table was then created with such a row.
func (r *delimitedReader) isTextInTable(line int) (isTableText bool) {
	for i := range r.profiles {
		p := &r.profiles[i]
		if best, ok := p.nearest(); ok && p.fits[best] == p.values-1 && p.misfit[best].line == line {
			if isTableText = isText(typeIn(r.opts.Like, r.name(i))); !isTableText {
				return false
			}
		}
	}
	return isTableText
}

// isSecondHeader reports whether the first row holds no values, and is all
// that keeps some column from having a type.
func (r *delimitedReader) isSecondHeader(first sampledRow) bool {
	return first.values() == 0 && slices.ContainsFunc(r.profiles, func(p profile) bool {
		best, _ := p.nearest()
		return p.fits[best] >= 2 && p.fits[best] == p.values-1 && p.misfit[best].line == first.line
	})
}

// plan gives each column its type and prepares the second pass.
func (r *delimitedReader) plan() (err error) {
	var names []string
	var sources []int
	for i := range r.names {
		// A separator at the end of each row makes a column with no name or value.
		expected := i+1 < len(r.names) || i < len(r.opts.listExpectedFields(nil))
		if r.names[i] != "" || r.hasTableNames || r.profiles[i].cells > 0 || r.header == nil && expected {
			names, sources = append(names, r.name(i)), append(sources, i)
		}
	}
	if r.targets, err = r.opts.targets(names, r.header != nil); err != nil {
		return err
	}
	shared := findConventions(r.profiles, r.delimiter, r.opts)
	chosen := make([]reading, len(r.targets))
	for i := range r.targets {
		r.targets[i].source = sources[r.targets[i].source]
	}
	r.settleIDs()
	for i := range r.targets {
		if chosen[i], err = r.settle(&r.targets[i], shared); err != nil {
			return err
		}
	}
	r.builder = array.NewRecordBuilder(memory.DefaultAllocator, schemaOf(r.targets))
	for i, t := range r.targets {
		add := newAppender(r.builder.Field(i), chosen[i])
		if add == nil {
			return fault.Invalid.Errorf("column %q has the type %s, which delimited text cannot fill; use Arrow or Parquet", t.Name, t.Type)
		}
		r.appenders = append(r.appenders, add)
	}
	return nil
}

// settleIDs gives types to the columns of ids. One that shows them to be text is left
// to settle, which notes a value that keeps numbers from being read as such.
func (r *delimitedReader) settleIDs() {
	var open []*target
	count, numeric := 0, true
	for i := range r.targets {
		if t, p := &r.targets[i], &r.profiles[r.targets[i].source]; t.ids && t.Type != nil {
			count, numeric = count+1, numeric && !isText(t.Type)
		} else if t.ids {
			count, open = count+1, append(open, t)
			numeric = numeric && (p.values == 0 || p.allFit(asPoint) || p.allFit(asComma))
		}
	}
	for _, t := range open {
		p := &r.profiles[t.source]
		// Unlike a graph's node ids, a lone column of keys keeps its zeros: 007 is not 7.
		if best, _ := p.nearest(); numeric && (count > 1 || p.numbers[0].code.line == 0) {
			t.Type = arrow.PrimitiveTypes.Int64
		} else if count > 1 && p.fits[best] == p.values {
			t.Type = arrow.BinaryTypes.String
		}
	}
}

// settle returns how to read a column, and sets its type if none was given.
func (r *delimitedReader) settle(t *target, shared conventions) (reading, error) {
	p := &r.profiles[t.source]
	if t.Type != nil && isVerbatim(t.Type) || t.Type == nil && r.bare && p.quoted == p.values && !p.allFit(asDayFirst) && !p.allFit(asMonthFirst) {
		t.Type = cmp.Or(t.Type, Types["text"])
		return 0, nil
	}
	if t.Type != nil && arrow.IsInteger(t.Type.ID()) && shared.decimal == likelyPoint {
		shared.decimal = "" // among integers, 3.000 is as likely three thousand
	}
	chosen, typed, err := p.choose(t.Name, shared, r.opts)
	switch {
	case err != nil || t.Type != nil && typed:
		return chosen, err
	case t.Type != nil:
		return shared.reading(t.Type), nil // the second pass reports the misfit
	}
	blame, why := p.whyText(r.opts)
	if typed {
		if t.Type, blame, why = p.dataType(chosen); t.Type != nil {
			return chosen, nil
		}
	}
	if t.Type = arrow.BinaryTypes.String; blame.line > 0 {
		r.opts.notef("column %q is text, because %s on line %d %s", t.Name, blame.value, blame.line, why)
	}
	return 0, nil
}

// reading is how to read a column of the given type by convention alone.
func (c conventions) reading(t arrow.DataType) reading {
	isDate := t.ID() == arrow.DATE32 || t.ID() == arrow.DATE64 || t.ID() == arrow.TIMESTAMP
	switch {
	case isDate && c.dates == "mdy":
		return asMonthFirst
	case isDate:
		return asDayFirst
	case c.decimal == "comma":
		return asComma
	}
	return asPoint
}

func (r *delimitedReader) Schema() *arrow.Schema { return r.builder.Schema() }

func (r *delimitedReader) Read() (arrow.Record, error) {
	size := 0
	for size < batchBytes {
		cells, err := r.next()
		if errors.Is(err, io.EOF) && size > 0 {
			break
		}
		if err != nil {
			return nil, err
		}
		size += max(len(r.rows.raw), 8*len(cells))
		for i := range r.targets {
			t := &r.targets[i]
			c := cells[t.source]
			missing := c.empty()
			if !isVerbatim(t.Type) {
				c.text = strings.TrimSpace(c.text)
				missing = isMissing(c.text)
			}
			if missing && t.Nullable {
				r.builder.Field(i).AppendNull()
			} else if missing || !r.appenders[i](c.text) {
				return nil, lineErrorf(r.rows.at, "%s does not fit column %q, which is %s", excerpt(c.text), t.Name, t.Type)
			}
		}
	}
	return r.builder.NewRecord(), nil
}
