package formats

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A cell is one field of delimited text, without its quotes or, if it had
// none, without the spaces around it.
type cell struct {
	text   string
	quoted bool
}

func (c cell) empty() bool { return c.text == "" && !c.quoted }

// whitespace is the delimiter that stands for any run of spaces and tabs.
const whitespace = ' '

// rows splits text into cells. encoding/csv will not do: it hides whether a
// field was quoted, rewrites line ends inside quotes and knows no bare CR.
type rows struct {
	*text
	opts          *ReadOptions
	delimiter     byte
	comments      bool // whether lines that start with # or % are left out
	literalQuotes bool // whether a quotation mark is ordinary text
	keepEmptyRows bool // whether a row of only delimiters is a row

	// The first line of each, or 0.
	enclosingQuoteLine int // a field in quotes
	strayQuoteLine     int // a field that starts with a quote that does not enclose it
	emptyRowLine       int // a row of only delimiters, since the caller last reset this

	cells []cell // the current row, overwritten by next
	at    int    // the line on which it starts
	raw   string // its text
}

// next moves to the next row that holds anything, or returns io.EOF.
func (r *rows) next() error {
	for {
		if r.rest == "" && r.final() {
			return io.EOF
		}
		r.cells = r.cells[:0]
		n, lines := -1, 1
		if r.ignored() {
			n = lineLength(r.rest, r.final())
		} else if r.rest != "" {
			var err error
			if n, lines, err = r.split(); err != nil {
				return err
			}
		}
		if n < 0 {
			if err := r.more(); err != nil {
				return err
			}
			continue
		}
		r.at, r.raw = r.line, r.rest[:n]
		r.rest, r.line = r.rest[n:], r.line+lines
		if slices.ContainsFunc(r.cells, func(c cell) bool { return !c.empty() }) || r.keepEmptyRows && len(r.cells) > 1 {
			return nil
		}
		if len(r.cells) > 1 {
			r.emptyRowLine = cmp.Or(r.emptyRowLine, r.at)
		}
	}
}

var spreadsheetError = regexp.MustCompile(`^#(N/A|DIV/0!|NAME\?|(REF|VALUE|NUM|NULL)!)`)

func (r *rows) ignored() bool {
	s := r.rest
	return s != "" && (r.opts.skips(r.line) || r.comments && (s[0] == '%' || s[0] == '#' && !spreadsheetError.MatchString(s[:min(len(s), 10)])))
}

func (r *rows) blank(c byte) bool { return c == ' ' || c == '\t' && r.delimiter != '\t' }

func (r *rows) ends(c byte) bool {
	return c == r.delimiter || c == '\n' || c == '\r' || c == '\t' && r.delimiter == whitespace
}

// split cuts the first row of rest into cells. It returns the row's length in
// bytes, or -1 if more text is needed, and in lines.
func (r *rows) split() (n, lines int, err error) {
	s, i := r.rest, 0
	for lines = 1; ; i++ {
		if len(r.cells) > maxColumns {
			return 0, 0, lineErrorf(r.line, "more than %d columns", maxColumns)
		}
		for i < len(s) && r.blank(s[i]) {
			i++
		}
		var c cell
		if i < len(s) && s[i] == '"' && !r.literalQuotes {
			var width int
			if c, width, err = r.unquote(s[i:]); err != nil || width < 0 {
				return -1, 0, err
			}
			i, lines = i+width, lines+countLines(c.text)
		}
		if !c.quoted {
			start := i
			for i < len(s) && !r.ends(s[i]) {
				i++
			}
			end := i
			for end > start && r.blank(s[end-1]) {
				end--
			}
			c.text = s[start:end]
		}
		if !c.empty() || r.delimiter != whitespace {
			r.cells = append(r.cells, c)
		}
		if i == len(s) || s[i] == '\n' || s[i] == '\r' {
			if n = lineLength(s[i:], r.final()); n < 0 {
				return -1, 0, nil
			}
			return i + n, lines, nil
		}
	}
}

// unquote reads the quoted cell that starts s and returns its width, or -1 if
// more text is needed. Tab-separated files often use no quoting at all, so
// there a quote that does not enclose the cell is part of it: the width is 0.
func (r *rows) unquote(s string) (cell, int, error) {
	problem := "a quote is never closed"
	for i := 1; ; i++ {
		j := strings.IndexByte(s[i:], '"')
		if j < 0 {
			if !r.final() {
				return cell{}, -1, nil
			}
			break
		}
		i += j + 1
		if i < len(s) && s[i] == '"' {
			continue
		}
		value := s[1 : i-1]
		for i < len(s) && r.blank(s[i]) && !r.ends(s[i]) {
			i++
		}
		if i == len(s) || r.ends(s[i]) {
			r.enclosingQuoteLine = cmp.Or(r.enclosingQuoteLine, r.line)
			return cell{strings.ReplaceAll(value, `""`, `"`), true}, i, nil
		}
		problem = "text follows the closing quote of " + excerpt(value) + `; inside quotes, write a quote as ""`
		break
	}
	if r.delimiter == '\t' {
		r.strayQuoteLine = cmp.Or(r.strayQuoteLine, r.line)
		return cell{}, 0, nil
	}
	return cell{}, 0, lineErrorf(r.line, "%s; if quotes are ordinary text, pass %s", problem, r.opts.formatOption("quote", "none"))
}
