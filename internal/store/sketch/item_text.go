package sketch

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/hllcore"
)

// maxValueText bounds the text that is parsed as a number or a time.
const maxValueText = 400

var (
	// decimalNumber is JSON's syntax, so "007" and "+7" stay text.
	decimalNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)
	// isoTime captures a date, a time to the microsecond, and a zone.
	isoTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d{1,6}0{0,3})?)?(Z|[+-]\d\d(?::?\d\d)?)?)?$`)
)

// hashText hashes text that spells a value of t as that value, and other text as its bytes.
func (t ItemType) hashText(coupons []hllcore.Coupon, values *arrowipc.Array) {
	parses := !t.HashesLike(StringItems)
	for i := range coupons {
		if coupons[i] = 0; values.IsNull(i) {
			continue
		}
		text := values.Bytes(i)
		if parses {
			if coupons[i] = t.hashParsedText(text); coupons[i] != InexactCoupon {
				continue
			}
		}
		coupons[i] = hllcore.HashBytes(text)
	}
}

// hashParsedText returns InexactCoupon unless text spells a value of t.
func (t ItemType) hashParsedText(text []byte) hllcore.Coupon {
	switch {
	case len(text) > maxValueText:
		return InexactCoupon
	case t == DateItems || t == TimestampItems:
		return t.hashTimeText(text)
	}
	if magnitude, negative, ok := parseInteger(text); ok {
		return t.hashInteger(magnitude, negative)
	}
	if t != Float64Items || !decimalNumber.Match(text) {
		return InexactCoupon
	}
	// Digits that the float does not keep would merge distinct items.
	v, err := strconv.ParseFloat(string(text), 64)
	if err != nil || extractSignificantDigits(string(text)) != extractSignificantDigits(strconv.FormatFloat(v, 'e', -1, 64)) {
		return InexactCoupon
	}
	return hllcore.HashFloat64(v)
}

// parseInteger accepts "-12", and "-12.0" as pandas writes it, but no leading zero or plus sign.
func parseInteger(text []byte) (magnitude uint64, negative, ok bool) {
	text, negative = bytes.CutPrefix(text, []byte("-"))
	digits, fraction, hasFraction := bytes.Cut(text, []byte("."))
	if len(digits) == 0 || digits[0] > '9' || digits[0] == '0' && len(digits) > 1 ||
		hasFraction && (len(fraction) == 0 || len(bytes.TrimLeft(fraction, "0")) > 0) {
		return 0, false, false
	}
	magnitude, err := strconv.ParseUint(string(digits), 10, 64)
	return magnitude, negative, err == nil
}

func extractSignificantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

func (t ItemType) hashTimeText(text []byte) hllcore.Coupon {
	parts := isoTime.FindStringSubmatch(string(text))
	if parts == nil {
		return InexactCoupon
	}
	date, minutes, seconds, zone := parts[1], parts[2], parts[3], strings.Replace(parts[4], ":", "", 1)
	if t == DateItems && zone != "" {
		return InexactCoupon
	}
	if len(zone) == len("+01") {
		zone += "00"
	}
	parsed, err := time.Parse("2006-01-02 15:04:05Z0700", date+" "+cmp.Or(minutes, "00:00")+cmp.Or(seconds, ":00")+cmp.Or(zone, "Z"))
	if err != nil {
		return InexactCoupon
	}
	return t.hashTimestamp(parsed.UnixMicro())
}
