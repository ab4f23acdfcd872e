package sketch

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/hllcore"
)

// InexactCoupon marks a value that has no exact form in the item type. No item has it,
// since the value part of a coupon is at least 1.
const InexactCoupon hllcore.Coupon = 1

// Hash converts each value to t and sets its coupon: 0 if the value is not an item, and
// InexactCoupon if it does not convert. It returns false if the values' type never does.
func (t ItemType) Hash(coupons []hllcore.Coupon, values *arrowipc.Array) bool {
	switch source := InferItemType(values.Field); {
	case source == StringItems, source == BinaryItems && t.HashesLike(source):
		t.hashText(coupons, values)
		return true
	case source == Int64Items && (t == Int64Items || t == Float64Items || t == StringItems):
		t.hashIntegers(coupons, values)
	case source == Float64Items && (t == Int64Items || t == Float64Items || t == StringItems):
		t.hashFloats(coupons, values)
	case source == DateItems && (t == DateItems || t == TimestampItems || t == StringItems):
		t.hashDates(coupons, Times(values))
	case source == TimestampItems && (t == TimestampItems || t == DateItems && values.Field.Type.Extra == ""):
		for i, microseconds := range Times(values) {
			coupons[i] = t.hashTimestamp(microseconds)
		}
	default: // clients choose any type for a column of nulls
		clear(coupons)
		return source != "" && values.Nulls() == values.Len
	}
	if values.Nulls() > 0 {
		for i := range coupons {
			if values.IsNull(i) {
				coupons[i] = 0
			}
		}
	}
	return true
}

func hashInt64(v int64) hllcore.Coupon { return hllcore.HashInt64(v, hllcore.Seed) }

// viewIntegers returns the values as int64, which for uint64 values are their 64 bits.
func viewIntegers(values *arrowipc.Array) (integers []int64, isUint64 bool) {
	if values.Field.Type == arrowipc.NumberType[uint64]() {
		return arrowipc.Values[int64](values), true
	}
	integers, _ = values.Int64s() // every other integer type fits
	return integers, false
}

func (t ItemType) hashIntegers(coupons []hllcore.Coupon, values *arrowipc.Array) {
	integers, isUint64 := viewIntegers(values)
	if t == Int64Items {
		hllcore.HashInt64s(coupons, integers)
		return
	}
	for i, v := range integers {
		if v < 0 && !isUint64 {
			coupons[i] = t.hashInteger(-uint64(v), true)
		} else {
			coupons[i] = t.hashInteger(uint64(v), false)
		}
	}
}

// hashInteger takes a sign and a magnitude, so that it covers both int64 and uint64.
func (t ItemType) hashInteger(magnitude uint64, negative bool) hllcore.Coupon {
	switch t {
	case StringItems:
		text := make([]byte, 0, 21)
		if negative {
			text = append(text, '-')
		}
		return hllcore.HashBytes(strconv.AppendUint(text, magnitude, 10))
	case Float64Items:
		v := float64(magnitude)
		if v == 1<<64 || uint64(v) != magnitude {
			return InexactCoupon
		} else if negative {
			v = -v
		}
		return hllcore.HashFloat64(v)
	}
	if negative && magnitude > 1<<63 {
		return InexactCoupon
	} else if negative {
		magnitude = -magnitude
	}
	return hashInt64(int64(magnitude))
}

func (t ItemType) hashFloats(coupons []hllcore.Coupon, values *arrowipc.Array) {
	floats, _ := values.Float64s() // every float type fits
	if t == Float64Items {
		for i, v := range floats {
			coupons[i] = hllcore.HashFloat64(v)
		}
		return
	}
	// From this magnitude on, several integers round to one float, so the id is unknown.
	limit := [...]float64{1 << 11, 1 << 24, 1 << 53}[values.Field.Type.Params[0]]
	for i, v := range floats {
		switch magnitude := math.Abs(v); {
		case math.IsNaN(v): // NumPy's missing value
			coupons[i] = 0
		case magnitude >= limit || v != math.Trunc(v):
			coupons[i] = InexactCoupon
		default:
			coupons[i] = t.hashInteger(uint64(magnitude), v < 0)
		}
	}
}

func (t ItemType) hashDates(coupons []hllcore.Coupon, days []int64) {
	const maxDays = math.MaxInt64 / microsecondsADay
	var text []byte
	for i, day := range days {
		switch {
		case t == DateItems && day != Unfit:
			coupons[i] = hashInt64(day)
		case day < -maxDays || day > maxDays:
			coupons[i] = InexactCoupon
		case t == TimestampItems:
			coupons[i] = hashInt64(day * microsecondsADay)
		default:
			text = time.UnixMicro(day*microsecondsADay).UTC().AppendFormat(text[:0], time.DateOnly)
			coupons[i] = hllcore.HashBytes(text)
		}
	}
}

func (t ItemType) hashTimestamp(microseconds int64) hllcore.Coupon {
	switch {
	case microseconds == Unfit, t == DateItems && microseconds%microsecondsADay != 0:
		return InexactCoupon
	case t == DateItems:
		return hashInt64(microseconds / microsecondsADay)
	}
	return hashInt64(microseconds)
}

// DescribeInexactItem says why Hash gave InexactCoupon for value i, and what to do.
func (t ItemType) DescribeInexactItem(values *arrowipc.Array, i int) string {
	const remedy = "cast the items first, or use a set with another item_type"
	value := values.Slice(i, i+1)
	switch source := InferItemType(values.Field); {
	case source == Int64Items:
		integers, isUint64 := viewIntegers(value)
		text := strconv.FormatInt(integers[0], 10)
		if isUint64 {
			text = strconv.FormatUint(uint64(integers[0]), 10)
		}
		return fmt.Sprintf("the integer item %s, which the set's item_type %s would round; %s", text, t, remedy)
	case source == Float64Items:
		floats, _ := value.Float64s() // every float type fits
		return fmt.Sprintf("the float item %v, which is not an exact integer, and the set's item_type is %s; %s", floats[0], t, remedy)
	case source == TimestampItems && t == DateItems:
		return fmt.Sprintf("a timestamp item that is not a midnight, and the set's item_type is %s; %s", t, remedy)
	}
	return "an item that is not a whole number of days or microseconds within int64; round it first"
}
