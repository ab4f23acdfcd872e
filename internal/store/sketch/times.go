package sketch

import (
	"math"

	"github.com/flightd/flightd/internal/arrowipc"
)

// Unfit stands for a time that Times cannot give exactly.
const Unfit = math.MinInt64

// Times returns dates as days since 1970, and timestamps as microseconds, so that
// one moment is one item or key whatever its unit. Nulls have any value.
func Times(a *arrowipc.Array) []int64 {
	times := make([]int64, a.Len)
	if a.Field.Width == 4 {
		for i, days := range arrowipc.Values[int32](a) {
			times[i] = int64(days)
		}
		return times
	}
	multiplier, divisor := int64(1), int64(86_400_000)
	if a.Field.Type.ID == arrowipc.TypeTimestamp {
		unit := a.Field.Type.Params[0]
		multiplier, divisor = [...]int64{1e6, 1e3, 1, 1}[unit], [...]int64{1, 1, 1, 1e3}[unit]
	}
	most := math.MaxInt64 / multiplier
	for i, v := range arrowipc.Values[int64](a) {
		if times[i] = v / divisor * multiplier; v%divisor != 0 || v > most || v < -most {
			times[i] = Unfit
		}
	}
	return times
}
