package formats

import (
	"math"
	"strconv"
	"strings"
)

// A number is a numeral respelled as strconv reads it.
type number struct {
	text  string
	whole bool // written with no fraction or exponent
	code  bool // has leading zeros or looks like a phone number: parsing would lose part of it
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// digits cuts the leading digits off s.
func digits(s string) (run, rest string) {
	i := 0
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return s[:i], s[i:]
}

func isInteger(s string) bool {
	run, rest := digits(strings.TrimPrefix(s, "-"))
	return run != "" && rest == ""
}

func isPlainNumber(s string) bool {
	_, ok := parseNumber(s, '.')
	return ok && !strings.Contains(s, ",")
}

// parseNumber reads s with the given decimal mark, '.' or ','. The other mark,
// an apostrophe or a no-break space may separate thousands.
func parseNumber(s string, mark byte) (number, bool) {
	sign, body := "", s
	for _, prefix := range [...]string{"-", "+", "\u2212"} {
		if strings.HasPrefix(s, prefix) {
			sign, body = prefix, s[len(prefix):]
		}
	}
	respell := sign != "" && sign != "-"
	integer, rest := digits(body)
	if integer == "" && (rest == "" || rest[0] != mark) {
		return parseNonFinite(sign, body)
	}
	if rest != "" && rest[0] != mark && integer != "" && len(integer) <= 3 && integer[0] != '0' {
		var groups string
		groups, rest = thousands(rest)
		integer, respell = integer+groups, respell || groups != ""
	}
	n := number{text: s, whole: rest == ""}
	n.code = len(integer) > 1 && integer[0] == '0' || sign == "+" && n.whole && len(integer) > 6
	tail, fraction := rest, ""
	if rest != "" && rest[0] == mark {
		if fraction, rest = digits(rest[1:]); mark != '.' {
			tail, respell = "."+tail[1:], true
		}
	}
	if len(rest) > 1 && rest[0]|0x20 == 'e' {
		if rest = rest[1:]; len(rest) > 1 && (rest[0] == '+' || rest[0] == '-') {
			rest = rest[1:]
		}
		_, rest = digits(rest)
	}
	if respell {
		if n.text = integer + tail; sign != "" && sign != "+" {
			n.text = "-" + n.text
		}
	}
	return n, rest == "" && len(integer)+len(fraction) > 0
}

// thousands cuts groups such as ",234,567" off s and returns their digits.
func thousands(s string) (joined, rest string) {
	for _, separator := range [...]string{",", ".", "'", "\u2019", "\u00a0", "\u202f"} {
		var all []byte
		for strings.HasPrefix(s, separator) {
			group, after := digits(s[len(separator):])
			if len(group) != 3 {
				break
			}
			all, s = append(all, group...), after
		}
		if all != nil {
			return string(all), s
		}
	}
	return "", s
}

func parseNonFinite(sign, body string) (number, bool) {
	switch {
	case strings.EqualFold(body, "nan"):
		return number{text: "NaN"}, true
	case !strings.EqualFold(body, "inf") && !strings.EqualFold(body, "infinity"):
		return number{}, false
	case sign == "" || sign == "+":
		return number{text: "+Inf"}, true
	}
	return number{text: "-Inf"}, true
}

// significant returns a numeral's digits without the zeros around them.
func significant(numeral string) string {
	if i := strings.IndexAny(numeral, "eE"); i >= 0 {
		numeral = numeral[:i]
	}
	return strings.Trim(strings.Replace(numeral, ".", "", 1), "-0")
}

// fitsFloat reports whether a float64 gives back every digit of n.
func (n number) fitsFloat() bool {
	if strings.IndexByte(n.text, 'e') < 0 && strings.IndexByte(n.text, 'E') < 0 {
		// Fifteen digits always fit. Seventeen, well past the point, are how a
		// float is printed, and programs differ in how they round the last.
		point := strings.IndexByte(n.text, '.')
		if len(n.text) <= 15 || 0 <= point && point <= 12 && len(n.text) < 40 && len(strings.TrimLeft(n.text, "-0.")) <= 18 {
			return true
		}
	}
	f, err := strconv.ParseFloat(n.text, 64)
	if err != nil {
		return false
	}
	if n.whole {
		return strconv.FormatFloat(f, 'f', 0, 64) == n.text
	}
	want := significant(n.text)
	if len(want) <= 15 && math.Abs(f) > 1e-300 {
		return true
	}
	// Programs print a float either in its shortest form or to a fixed length.
	return significant(strconv.FormatFloat(f, 'e', -1, 64)) == want ||
		want != "" && len(want) < 800 && significant(strconv.FormatFloat(f, 'e', len(want)-1, 64)) == want
}

// integer respells n as plain digits if its value is whole, as 12.0 and 1e3 are.
func (n number) integer() (string, bool) {
	if n.whole {
		return n.text, true
	}
	f, err := strconv.ParseFloat(n.text, 64)
	text := strconv.FormatFloat(f, 'f', 0, 64)
	return text, err == nil && f == math.Trunc(f) && significant(text) == significant(n.text)
}

// numbers gathers what decides the type of a column of numbers.
type numbers struct {
	fractional bool
	negative   bool
	unsigned   witness // an integer that only uint64 holds
	huge       witness // one that it does not
	inexact    witness // a number that float64 does not hold
	code       witness
}

func (s *numbers) add(n number, line int) {
	s.fractional = s.fractional || !n.whole
	s.negative = s.negative || n.text[0] == '-'
	if n.code {
		s.code.see(line, n.text)
	}
	if n.whole && len(n.text) <= 15 {
		return
	}
	if s.inexact.line == 0 && !n.fitsFloat() {
		s.inexact.see(line, n.text)
	}
	if n.whole && len(n.text) > 18 {
		if _, err := strconv.ParseInt(n.text, 10, 64); err == nil {
			return
		}
		if _, err := strconv.ParseUint(n.text, 10, 64); err == nil {
			s.unsigned.see(line, n.text)
		} else {
			s.huge.see(line, n.text)
		}
	}
}
