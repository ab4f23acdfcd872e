package formats

import (
	"strconv"
	"strings"
	"time"
)

// A moment is a date, perhaps with a time of day and an offset from UTC.
type moment struct {
	time.Time
	timed, zoned bool
	ordered      bool // its day and month were told apart only by their order
}

// parseMoment reads a date with a four-digit year, such as 2024-01-31,
// 31.01.2024, 1/31/2024, 31 Jan 2024 or January 31, 2024, and any time after
// it. time.Parse would have to try some hundred layouts on each value.
func parseMoment(s string, dayFirst bool) (m moment, ok bool) {
	if len(s) < 8 || len(s) > 64 {
		return m, false
	}
	var parts, separators [3]string
	for i := range parts {
		if parts[i], s = digits(s); parts[i] == "" {
			parts[i], s = letters(s)
		}
		if i < 2 {
			rest := strings.TrimLeft(s, "-/., ")
			if separators[i], s = s[:len(s)-len(rest)], rest; separators[i] == "" || len(separators[i]) > 2 {
				return m, false
			}
		}
	}
	year, month, day := parts[2], parts[1], parts[0]
	switch {
	case monthNumber(parts[0]) > 0:
		month, day = day, month
	case len(parts[0]) == 4 && isInteger(parts[0]):
		year, day = day, year
	case monthNumber(month) == 0 && separators[0] != ".":
		if m.ordered = true; !dayFirst {
			month, day = day, month
		}
	}
	mo := monthNumber(month)
	if mo == 0 {
		if separators[0] != separators[1] || len(separators[0]) != 1 || strings.ContainsAny(separators[0], ", ") {
			return m, false
		}
		mo = smallNumber(month, 2)
	}
	y, d := smallNumber(year, 4), smallNumber(day, 2)
	m.Time = time.Date(y, time.Month(mo), d, 0, 0, 0, 0, time.UTC)
	if len(year) != 4 || y < 0 || mo < 1 || mo > 12 || m.Day() != d {
		return m, false
	}
	if s == "" {
		return m, true
	}
	clock := strings.TrimLeft(s, "Tt, ")
	if clock == s {
		return m, false
	}
	return m.at(clock)
}

// at adds a time such as 10:30, 10:30:05.25+01:00 or 3:04 PM to a date.
func (m moment) at(s string) (moment, bool) {
	var clock [3]int
	fields := 0
	for {
		var run string
		run, s = digits(s)
		if clock[fields] = smallNumber(run, 2); clock[fields] < 0 || clock[fields] > 59 {
			return m, false
		}
		if fields++; fields == 3 || !strings.HasPrefix(s, ":") {
			break
		}
		s = s[1:]
	}
	nanos := 0
	if fields == 3 && (strings.HasPrefix(s, ".") || strings.HasPrefix(s, ",")) {
		var run string
		if run, s = digits(s[1:]); run == "" || len(run) > 9 {
			return m, false
		}
		nanos = smallNumber(run+"000000000"[len(run):], 9)
	}
	s = strings.TrimPrefix(s, " ")
	if half, rest := letters(s); strings.EqualFold(half, "am") || strings.EqualFold(half, "pm") {
		if clock[0] < 1 || clock[0] > 12 {
			return m, false
		}
		if clock[0] %= 12; half[0]|0x20 == 'p' {
			clock[0] += 12
		}
		s = strings.TrimPrefix(rest, " ")
	}
	offset, ok := zoneOffset(s)
	m.timed, m.zoned = true, s != ""
	m.Time = m.Add(time.Duration(clock[0]*3600+clock[1]*60+clock[2]-offset)*time.Second + time.Duration(nanos))
	return m, ok && fields >= 2 && clock[0] < 24
}

// zoneOffset returns the seconds east of UTC for Z, UTC, +01, +0100 or +01:00.
func zoneOffset(s string) (int, bool) {
	if s == "" || strings.EqualFold(s, "Z") || s == "UTC" || s == "GMT" {
		return 0, true
	}
	hhmm := strings.Replace(s[1:], ":", "", 1)
	if len(hhmm) == 2 {
		hhmm += "00"
	}
	n := smallNumber(hhmm, 4)
	seconds := n/100*3600 + n%100*60
	if s[0] == '-' {
		seconds = -seconds
	}
	return seconds, (s[0] == '+' || s[0] == '-') && len(hhmm) == 4 && n >= 0 && n < 2400 && n%100 < 60
}

func letters(s string) (run, rest string) {
	rest = strings.TrimLeftFunc(s, func(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' })
	return s[:len(s)-len(rest)], rest
}

// smallNumber returns the value of up to width digits, or -1.
func smallNumber(s string, width int) int {
	if n, err := strconv.Atoi(s); err == nil && len(s) <= width && isDigit(s[0]) {
		return n
	}
	return -1
}

// monthNumber knows English month names and their abbreviations; else it is 0.
func monthNumber(s string) int {
	if len(s) < 3 || isDigit(s[0]) {
		return 0
	}
	for m := time.January; m <= time.December; m++ {
		if name := m.String(); len(s) <= len(name) && strings.EqualFold(s, name[:len(s)]) {
			return int(m)
		}
	}
	return 0
}

// fitsNanoseconds reports whether a timestamp[ns] can hold m.
func (m moment) fitsNanoseconds() bool { return time.Unix(0, m.UnixNano()).Equal(m.Time) }
