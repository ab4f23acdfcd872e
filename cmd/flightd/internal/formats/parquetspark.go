package formats

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go"
)

// A calendar says how a column counts the days before October 1582. Spark 2
// and later Sparks in LEGACY mode count them by the Julian calendar.
type calendar int

const (
	gregorian calendar = iota
	julian
	// Until 1900 such timestamps also differ by the offsets that one version
	// of Java gave the writer's time zone.
	julianLocal
)

// Days since 1970.
const (
	julianDayZero  = -2440588
	gregorianStart = -141427
	year1900       = -25567
)

// A sparkFile is what Spark's marks in a Parquet file say of its times.
type sparkFile struct {
	marked                   bool
	dates, timestamps, int96 calendar
}

func readSparkMarks(f *parquet.File) (s sparkFile) {
	has := func(key string) bool { _, ok := f.Lookup("org.apache.spark." + key); return ok }
	version, versioned := f.Lookup("org.apache.spark.version")
	s.marked = versioned || has("sql.parquet.row.metadata")
	old := julianLocal
	if zone, _ := f.Lookup("org.apache.spark.timeZone"); zone == "UTC" || zone == "Etc/UTC" || zone == "GMT" || zone == "Z" {
		old = julian
	}
	// Spark too compares the versions as text. Before 2.4 it recorded none.
	if has("legacyDateTime") || s.marked && version < "3.0.0" {
		s.dates, s.timestamps = julian, old
	}
	if has("legacyINT96") || s.marked && version < "3.1.0" {
		s.int96 = old
	}
	return s
}

var errLocalJulian = errors.New("it has a time before 1900 in Spark's legacy calendar, which only Spark can convert; " +
	"have Spark write it again with spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED")

// rebase rewrites times, of which perDay make a day, so that they show in the
// Gregorian calendar the dates that they showed in c.
func rebase[T int32 | int64](times []T, perDay int64, c calendar) error {
	for i, t := range times {
		day := floorDiv(int64(t), perDay)
		switch {
		case c == julianLocal && day < year1900:
			return errLocalJulian
		case day < gregorianStart:
			// Four Julian years, counted from the 1st of March of the year 0, have 1,461 days.
			sinceZero := day + 719470
			year := floorDiv(4*sinceZero+3, 1461)
			inYear := sinceZero - floorDiv(1461*year, 4)
			date := time.Date(int(year), time.March, 1+int(inYear), 0, 0, 0, 0, time.UTC)
			times[i] += T((date.Unix()/86400 - day) * perDay)
		}
	}
	return nil
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

var errNanosecondRange = errors.New("does not fit in a timestamp of nanoseconds")

// int96Times converts INT96 values: the nanoseconds of a day, and its Julian
// number. In microseconds it computes as Spark does, whose own writer overflows
// for the latest times in a way that this undoes.
func int96Times(data []byte, unit arrow.TimeUnit, mayTruncate bool) ([]int64, error) {
	times := make([]int64, len(data)/12)
	for i := range times {
		nanos := int64(binary.LittleEndian.Uint64(data[12*i:]))
		day := int64(int32(binary.LittleEndian.Uint32(data[12*i+8:]))) + julianDayZero
		switch {
		case unit == arrow.Microsecond && !mayTruncate && nanos%1000 != 0 && 0 <= nanos && nanos < 86400e9:
			return nil, fmt.Errorf("the time %s has nanoseconds, which a timestamp of microseconds would lose", time.Unix(day*86400, nanos).UTC().Format(time.RFC3339Nano))
		case unit == arrow.Microsecond:
			times[i] = day*86400e6 + nanos/1000
		case math.Abs(float64(day)*86400e9+float64(nanos)) > math.MaxInt64:
			return nil, fmt.Errorf("the date %s %w", time.Unix(day*86400, 0).UTC().Format(time.DateOnly), errNanosecondRange)
		default:
			times[i] = day*86400e9 + nanos
		}
	}
	return times, nil
}
