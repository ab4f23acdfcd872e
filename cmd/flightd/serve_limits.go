package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// A limitFlag must be positive: to the packages behind it, zero would mean the
// default, which is not what anyone who typed it meant.
type limitFlag[T ~int | ~int64] struct {
	value         *T
	kind, example string
	parse         func(string) (T, error)
	format        func(T) string
}

func (f limitFlag[T]) Type() string { return f.kind }

func (f limitFlag[T]) String() string {
	if *f.value == 0 {
		return "" // so that the help shows no default
	}
	return f.format(*f.value)
}

func (f limitFlag[T]) Set(text string) error {
	value, err := f.parse(text)
	if err != nil || value <= 0 {
		return errors.New("it must be above zero, such as " + f.example)
	}
	*f.value = value
	return nil
}

func sizeFlag[T int | int64](p *T, value T) pflag.Value {
	*p = value
	return limitFlag[T]{
		p, "SIZE", "256MiB or 2GB",
		func(text string) (T, error) {
			n, err := humanize.ParseBytes(text)
			return T(min(n, math.MaxInt64/8)), err // small multiples must not overflow
		},
		func(n T) string { return strings.NewReplacer(".0", "", " ", "").Replace(humanize.IBytes(uint64(n))) },
	}
}

func countFlag(p *int, value int) pflag.Value {
	*p = value
	return limitFlag[int]{p, "N", "100", strconv.Atoi, strconv.Itoa}
}

func durationFlag(p *time.Duration, value time.Duration) pflag.Value {
	*p = value
	return limitFlag[time.Duration]{p, "DURATION", "30s or 5m", time.ParseDuration, time.Duration.String}
}

// offFlag is a duration that the word off sets to zero.
func offFlag(p *time.Duration, value time.Duration) pflag.Value {
	return offValue{durationFlag(p, value), p}
}

type offValue struct {
	pflag.Value
	duration *time.Duration
}

func (v offValue) Set(text string) error {
	if strings.EqualFold(text, "off") {
		*v.duration = 0
	} else if v.Value.Set(text) != nil {
		return errors.New("it must be off, or above zero, such as 30s or 5m")
	}
	return nil
}
