package formats

import (
	"fmt"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
)

// A reading is one way to understand the values of a column of text.
type reading int

const (
	asBoolean reading = iota
	asPoint           // numbers with a decimal point
	asComma           // numbers with a decimal comma
	asDayFirst
	asMonthFirst
	readings
)

var readingNouns = [readings]string{"true or false", "a number", "a number", "a date", "a date"}

// isMissing knows the usual spellings of "no value". They count only among
// numbers, dates and booleans: in a column of text, NA may be Namibia.
func isMissing(s string) bool {
	switch s {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaT", `\N`:
		return true
	}
	return false
}

func parseBoolean(s string) (value, ok bool) {
	value = strings.EqualFold(s, "true")
	return value, value || strings.EqualFold(s, "false")
}

// isValue reports whether s is more likely data than a column's name.
func isValue(s string) bool {
	var p profile
	p.add(cell{text: s}, 1)
	return p.fits != [readings]int{} && p.nonFinite == 0
}

// A profile counts how a column's values fare under each reading.
type profile struct {
	cells     int // that are not empty
	values    int // that are not missing either
	quoted    int // values in quotes that they would not need
	nonFinite int
	fits      [readings]int
	misfit    [readings]witness

	numbers     [2]numbers // asPoint, asComma
	hasPoint    bool       // some value is a number only with a decimal point
	hasComma    bool       // some value is a number only with a decimal comma
	twoNumbers  witness    // a value such as 1,234
	twoDates    witness    // a value such as 01/02/2024
	timed       bool
	nanoseconds bool
	farOff      witness // a date that nanoseconds do not reach
	zoned       witness
	local       witness
}

func (p *profile) add(c cell, line int) {
	s := strings.TrimSpace(c.text)
	if c.text != "" {
		p.cells++
	}
	if isMissing(s) {
		return
	}
	if p.values++; c.quoted && !strings.ContainsAny(s, ",; ") {
		p.quoted++
	}
	var fit [readings]bool
	if !p.addNumber(s, line, &fit) && !p.addMoment(s, line, &fit) {
		_, fit[asBoolean] = parseBoolean(s)
	}
	for r, ok := range fit {
		if ok {
			p.fits[r]++
		} else if p.misfit[r].line == 0 {
			p.misfit[r].see(line, s)
		}
	}
}

func (p *profile) addNumber(s string, line int, fit *[readings]bool) bool {
	point, isPoint := parseNumber(s, '.')
	comma, isComma := point, isPoint
	if !isPoint || !point.whole || point.text != s {
		comma, isComma = parseNumber(s, ',')
	}
	if isPoint {
		p.numbers[0].add(point, line)
		if !isDigit(point.text[len(point.text)-1]) && point.text[len(point.text)-1] != '.' {
			p.nonFinite++
		}
	}
	if isComma {
		p.numbers[1].add(comma, line)
	}
	switch {
	case isPoint && isComma && point.text != comma.text:
		p.twoNumbers.see(line, s)
	case isPoint && !isComma:
		p.hasPoint = true
	case isComma && !isPoint && !comma.whole:
		p.hasComma = true
	}
	fit[asPoint], fit[asComma] = isPoint, isComma
	return isPoint || isComma
}

func (p *profile) addMoment(s string, line int, fit *[readings]bool) bool {
	m, ok := parseMoment(s, true)
	fit[asDayFirst], fit[asMonthFirst] = ok, ok
	if m.ordered {
		var other moment
		if other, fit[asMonthFirst] = parseMoment(s, false); !ok {
			m = other
		} else if fit[asMonthFirst] && !other.Equal(m.Time) {
			p.twoDates.see(line, s)
		}
	}
	if !ok && !fit[asMonthFirst] {
		return false
	}
	p.timed = p.timed || m.timed
	p.nanoseconds = p.nanoseconds || m.Nanosecond()%1000 != 0
	if !m.fitsNanoseconds() {
		p.farOff.see(line, s)
	}
	if m.zoned {
		p.zoned.see(line, s)
	} else {
		p.local.see(line, s)
	}
	return true
}

func (p *profile) allFit(r reading) bool { return p.values > 0 && p.fits[r] == p.values }

// conventions are the spellings that a file's columns share. Each is the
// user's choice, or what the unambiguous values show, or empty.
type conventions struct {
	decimal, dates string
	doubtful       bool // files with this delimiter come with either decimal mark
}

// likelyPoint is the decimal mark of a file that shows no sign of a comma.
const likelyPoint = "likely point"

func findConventions(profiles []profile, delimiter byte, opts *ReadOptions) conventions {
	var point, comma, dayFirst, monthFirst bool
	for i := range profiles {
		p := &profiles[i]
		point = point || p.allFit(asPoint) && p.hasPoint
		comma = comma || p.allFit(asComma) && p.hasComma
		dayFirst = dayFirst || p.allFit(asDayFirst) && !p.allFit(asMonthFirst)
		monthFirst = monthFirst || p.allFit(asMonthFirst) && !p.allFit(asDayFirst)
	}
	c := conventions{opts.Decimal, opts.Dates, delimiter != ',' && delimiter != whitespace}
	switch {
	case c.decimal != "":
	case point && !comma:
		c.decimal = "point"
	case comma && !point && delimiter == ';': // elsewhere 1,5 may as well be a list
		c.decimal = "comma"
	case !comma && delimiter != ';':
		c.decimal = likelyPoint
	}
	switch {
	case c.dates != "" || dayFirst == monthFirst:
	case dayFirst:
		c.dates = "dmy"
	default:
		c.dates = "mdy"
	}
	return c
}

// choose picks the reading that all values fit. It returns false for text, and
// an error where two readings fit and give different values.
func (p *profile) choose(name string, c conventions, opts *ReadOptions) (reading, bool, error) {
	point := p.allFit(asPoint) && opts.Decimal != "comma"
	comma := p.allFit(asComma) && opts.Decimal != "point"
	dayFirst := p.allFit(asDayFirst) && opts.Dates != "mdy"
	monthFirst := p.allFit(asMonthFirst) && opts.Dates != "dmy"
	switch w := p.twoNumbers; {
	case p.allFit(asBoolean):
		return asBoolean, true, nil
	case comma && c.decimal == "comma":
		return asComma, true, nil
	case point && comma && w.line > 0 && c.decimal != "point" && (c.decimal == "" || strings.Contains(w.value, ",")):
		return 0, false, lineErrorf(w.line, "%s in column %q could have a decimal mark or a thousands separator; pass %s, or %s",
			w.value, name, opts.formatChoice("decimal", "point", "comma"), opts.formatType(name, "text"))
	case point:
		if comma && w.line > 0 && c.decimal != "point" && c.doubtful {
			opts.notef("read the point in %s on line %d as a decimal mark; pass %s if it separates thousands", w.value, w.line, opts.formatOption("decimal", "comma"))
		}
		return asPoint, true, nil
	case dayFirst && monthFirst && p.twoDates.line > 0 && c.dates == "":
		return 0, false, lineErrorf(p.twoDates.line, "the date %s in column %q could start with the day or the month; pass %s, or %s",
			p.twoDates.value, name, opts.formatChoice("dates", "dmy", "mdy"), opts.formatType(name, "text"))
	case monthFirst && (!dayFirst || c.dates == "mdy"):
		return asMonthFirst, true, nil
	}
	return asDayFirst, dayFirst, nil
}

// dataType returns the type that holds every value under a reading. If there
// is none it returns nil, a value to blame and its fault.
func (p *profile) dataType(r reading) (arrow.DataType, witness, string) {
	switch r {
	case asBoolean:
		return arrow.FixedWidthTypes.Boolean, witness{}, ""
	case asPoint, asComma:
		return p.numbers[r-asPoint].dataType()
	}
	t := &arrow.TimestampType{Unit: arrow.Microsecond}
	switch {
	case !p.timed:
		return arrow.FixedWidthTypes.Date32, witness{}, ""
	case p.zoned.line > 0 && p.local.line > 0:
		return nil, p.local, fmt.Sprintf("has no time zone, but line %d has one", p.zoned.line)
	case p.nanoseconds && p.farOff.line > 0:
		return nil, p.farOff, "is out of range for a timestamp in nanoseconds"
	case p.nanoseconds:
		t.Unit = arrow.Nanosecond
	}
	if p.zoned.line > 0 {
		t.TimeZone = "UTC"
	}
	return t, witness{}, ""
}

func (s *numbers) dataType() (arrow.DataType, witness, string) {
	switch {
	case s.code.line > 0:
		return nil, s.code, "would lose its leading zero or plus sign as a number"
	case s.fractional && s.inexact.line > 0:
		return nil, s.inexact, "has more digits than float64 holds"
	case s.fractional:
		return arrow.PrimitiveTypes.Float64, witness{}, ""
	case s.huge.line > 0:
		return nil, s.huge, "does not fit in 64 bits"
	case s.unsigned.line > 0 && s.negative:
		return nil, s.unsigned, "does not fit in int64"
	case s.unsigned.line > 0:
		return arrow.PrimitiveTypes.Uint64, witness{}, ""
	}
	return arrow.PrimitiveTypes.Int64, witness{}, ""
}

// nearest returns the reading that most values fit, if at least half do.
func (p *profile) nearest() (reading, bool) {
	best := asBoolean
	for r := range readings {
		if p.fits[r] > p.fits[best] {
			best = r
		}
	}
	return best, p.fits[best] > 0 && 2*p.fits[best] >= p.values
}

// whyText explains a column that is text although most of it is not.
func (p *profile) whyText(opts *ReadOptions) (witness, string) {
	r, ok := p.nearest()
	switch {
	case !ok:
		return witness{}, ""
	case p.allFit(asComma):
		return p.misfit[asPoint], "is a number only with " + opts.formatOption("decimal", "comma")
	case p.allFit(asPoint):
		return p.misfit[asComma], "is a number only with " + opts.formatOption("decimal", "point")
	case p.allFit(asDayFirst):
		return p.misfit[asMonthFirst], "is a date only with " + opts.formatOption("dates", "dmy")
	case p.allFit(asMonthFirst):
		return p.misfit[asDayFirst], "is a date only with " + opts.formatOption("dates", "mdy")
	}
	return p.misfit[r], "is not " + readingNouns[r] + " like the others (" + opts.formatOption("null", "VALUE") + " reads a value as missing)"
}
