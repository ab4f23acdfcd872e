package filter

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const secondsPerDay = 24 * 60 * 60

var day = big.NewRat(secondsPerDay, 1)

func seconds(t time.Time) *big.Rat {
	fraction := big.NewRat(int64(t.Nanosecond()), 1e9)
	return fraction.Add(fraction, big.NewRat(t.Unix(), 1))
}

func parseTime(value string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, value); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// parseMoment reads a date, or a timestamp with or without an offset.
func parseMoment(value string) (*operand, error) {
	spaced := strings.Replace(strings.TrimSpace(value), "T", " ", 1)
	if t, ok := parseTime(spaced, "2006-1-2"); ok {
		return exactConstant(date, seconds(t)), nil
	}
	for _, layout := range []string{"2006-1-2 15:04:05", "2006-1-2 15:04"} {
		if t, ok := parseTime(spaced, layout); ok {
			return exactConstant(timestamp, seconds(t)), nil
		}
		if t, ok := parseTime(spaced, layout+"Z07:00", layout+"Z07", layout+"Z0700", layout+"Z07:00:00"); ok {
			o := exactConstant(timestamp, seconds(t))
			_, offset := t.Zone()
			o.zone = func() (*time.Location, error) { return fixedZone(offset), nil }
			return o, nil
		}
	}
	return nil, fmt.Errorf("%.64q is not a date or timestamp such as '2024-05-01' or '2024-05-01 13:30:00+02:00'", value)
}

func parseClock(value string) (*operand, error) {
	t, ok := parseTime(strings.TrimSpace(value), time.TimeOnly, "15:04")
	if !ok {
		return nil, fmt.Errorf("%.64q is not a time such as '13:30:00'", value)
	}
	return exactConstant(clock, seconds(t.AddDate(1970, 0, 0))), nil
}

var (
	intervalPart  = regexp.MustCompile(`^\s*([-+]?\d{1,30}(?:\.\d{1,30})?)\s*([a-z]+)\s*`)
	intervalUnits = map[string]*big.Rat{
		"week": big.NewRat(7*secondsPerDay, 1), "day": day, "hour": big.NewRat(3600, 1), "minute": big.NewRat(60, 1), "second": one,
		"millisecond": powerOfTen(-3), "microsecond": powerOfTen(-6), "nanosecond": powerOfTen(-9),
	}
)

// parseInterval reads amounts with their units, such as "1 day 12 hours".
func parseInterval(value string) (*operand, error) {
	total := new(big.Rat)
	for rest := strings.ToLower(value); ; {
		part := intervalPart.FindStringSubmatch(rest)
		if part == nil || intervalUnits[strings.TrimSuffix(part[2], "s")] == nil {
			return nil, fmt.Errorf("%.64q is not an interval such as '90 minutes', in units from nanoseconds to weeks", value)
		}
		amount, _ := new(big.Rat).SetString(part[1])
		total.Add(total, amount.Mul(amount, intervalUnits[strings.TrimSuffix(part[2], "s")]))
		if rest = rest[len(part[0]):]; rest == "" {
			return exactConstant(duration, total), nil
		}
	}
}

// typed reads the string that follows DATE, TIMESTAMP, TIME or INTERVAL.
func typed(name, value string) (*operand, error) {
	switch name {
	case "time":
		return parseClock(value)
	case "interval":
		return parseInterval(value)
	}
	o, err := parseMoment(value)
	switch {
	case err != nil:
		return nil, err
	case name != "date":
		o.kind = timestamp
	case o.kind != date:
		return nil, fmt.Errorf("%.64q is not a date such as '2024-05-01'", value)
	}
	return o, nil
}

func fixedZone(offset int) *time.Location {
	if offset == 0 {
		return time.UTC
	}
	return time.FixedZone(time.Time{}.In(time.FixedZone("", offset)).Format("-07:00"), offset)
}

// zoneNamed loads a column's zone only if a condition depends on it.
func zoneNamed(name string) func() (*time.Location, error) {
	return sync.OnceValues(func() (*time.Location, error) {
		if t, ok := parseTime(name, "Z07:00", "Z0700", "Z07"); ok {
			_, offset := t.Zone()
			return fixedZone(offset), nil
		}
		zone, err := time.LoadLocation(strings.Replace(name, "Etc/UTC", "UTC", 1))
		if err != nil {
			return nil, fmt.Errorf("the server does not know the time zone %.64q; give the timestamp an offset", name)
		}
		return zone, nil
	})
}

// sameClock makes two moments comparable. A constant without an offset is read
// in the other's zone, which is how that column's values are shown to people.
func sameClock(x, y *operand) (_, _ *operand, err error) {
	if (x.zone == nil) == (y.zone == nil) {
		return x, y, nil
	}
	if x.zone == nil {
		y, x, err = sameClock(y, x)
		return x, y, err
	}
	zone, err := x.zone()
	if err != nil || zone == time.UTC {
		return x, y, err
	}
	reading, ok := y.constant.(*big.Rat)
	if !ok {
		return nil, nil, fmt.Errorf("one side is in the time zone %s, and the other has none", zone)
	}
	offset, err := offsetAt(zone, floor(reading).Int64())
	y = exactConstant(timestamp, new(big.Rat).Sub(reading, big.NewRat(offset, 1)))
	y.zone = x.zone
	return x, y, err
}

// offsetAt returns the offset from UTC when a zone's clocks show a reading.
func offsetAt(zone *time.Location, reading int64) (int64, error) {
	offset := func(instant int64) int64 {
		_, offset := time.Unix(instant, 0).In(zone).Zone()
		return int64(offset)
	}
	offsets := slices.Compact([]int64{offset(reading - secondsPerDay), offset(reading + secondsPerDay)})
	offsets = slices.DeleteFunc(offsets, func(o int64) bool { return offset(reading-o) != o })
	if len(offsets) != 1 {
		return 0, fmt.Errorf("the clocks of %s skip or repeat that time; give the timestamp an offset", zone)
	}
	return offsets[0], nil
}

func floor(x *big.Rat) *big.Int { return new(big.Int).Div(x.Num(), x.Denom()) }
