package arrowipc

import (
	"cmp"
	"math"
)

// Defaults for Limits.
const (
	DefaultMaxDepth   = 32
	DefaultMaxFields  = 100_000
	DefaultMaxDecoded = 2 << 30
)

// Limits bound what a stream may declare. Zero means the default.
type Limits struct {
	// MaxDepth bounds the nesting of types.
	MaxDepth int
	// MaxFields bounds the columns of a schema, children included.
	MaxFields int
	// MaxDecoded bounds a batch, and a stream's dictionaries together, once
	// decompressed and with shared values counted each time that they are used.
	MaxDecoded int64
}

// Unlimited is for stored schemas: one that was accepted once stays readable.
var Unlimited = Limits{MaxDepth: math.MaxInt, MaxFields: math.MaxInt}

func (l Limits) withDefaults() Limits {
	return Limits{cmp.Or(l.MaxDepth, DefaultMaxDepth), cmp.Or(l.MaxFields, DefaultMaxFields), cmp.Or(l.MaxDecoded, DefaultMaxDecoded)}
}
