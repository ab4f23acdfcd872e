package hllcore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/registers"
)

// DataSketches' serial form, little-endian, starts with eight bytes:
//
//	0 header length in 32-bit words   4 log2 of the coupon or exception table's slots
//	1 serial version, 1               5 flags
//	2 family, 7                       6 LIST: coupon count; HLL_4: least register
//	3 lgK                             7 mode, and above it the register width
//
// SET adds its coupon count. HLL adds three float64 caches (the HIP estimate
// and two sums of 2^-register), the count of least registers and the count of
// HLL_4 exceptions. A compact form lists coupons or exceptions without the
// empty slots of their table.
const (
	serialVersion = 1
	familyHLL     = 7

	modeList, modeSet, modeHLL = 0, 1, 2
	width4, width6, width8     = 0, 1, 2

	flagBigEndian  = 1
	flagEmpty      = 4
	flagCompact    = 8
	flagOutOfOrder = 16

	listLgSlots    = 3
	listSlots      = 1 << listLgSlots
	minSetLgSlots  = 5
	minSetLgK      = 8
	exceptionToken = 15
)

var (
	headerBytes = [...]int{modeList: 8, modeSet: 12, modeHLL: 40}
	// The exception table of an updatable HLL_4 that has no exceptions, by lgK.
	emptyExceptionLgSlots = [MaxLgK + 1]byte{4: 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 10, 11, 12, 13}
)

// AppendSerial appends s in DataSketches' serial form: a compact LIST or SET
// while it is sparse, and then HLL_8.
func (s *Sketch) AppendSerial(dst []byte) []byte {
	header := func(mode, lgSlots, flags, count byte) []byte {
		return append(dst, byte(headerBytes[mode]/4), serialVersion, familyHLL, byte(s.lgK),
			lgSlots, flags, count, width8<<2|mode)
	}
	coupons, regs := s.Contents()
	switch n := len(coupons); {
	case s.Empty():
		return header(modeList, listLgSlots, flagCompact|flagEmpty, 0)
	case regs == nil && n < listSlots:
		return appendCoupons(header(modeList, listLgSlots, flagCompact, byte(n)), coupons)
	case regs == nil:
		lgSlots := byte(minSetLgSlots)
		for 4*n > 3<<lgSlots {
			lgSlots++
		}
		return appendCoupons(le.AppendUint32(header(modeSet, lgSlots, flagCompact, 0), uint32(n)), coupons)
	}

	counts := registers.Histogram(regs)
	var sums [2]float64
	for v, n := range counts {
		sums[v/32] += float64(n) / float64(uint64(1)<<v)
	}
	// Without this flag readers would take the first cache for a HIP estimate,
	// which only a sketch that saw every item in order can have.
	dst = header(modeHLL, 0, flagOutOfOrder, 0)
	for _, cache := range [...]float64{Estimate(regs), sums[0], sums[1]} {
		dst = le.AppendUint64(dst, math.Float64bits(cache))
	}
	dst = le.AppendUint32(le.AppendUint32(dst, counts[0]), 0)
	return append(dst, regs...)
}

// ParseSerial replaces s, precision included, with a sketch in any of
// DataSketches' serial forms. It checks every length before it allocates, and
// ignores the caches. After an error s must be Reset.
func (s *Sketch) ParseSerial(data []byte) error {
	if len(data) < headerBytes[modeList] {
		return fmt.Errorf("it has %d bytes; a DataSketches HLL sketch has at least 8", len(data))
	}
	lgK, flags, mode, width := int(data[3]), data[5], data[7]&3, data[7]>>2
	switch {
	case data[2] != familyHLL:
		return fmt.Errorf("its DataSketches family is %d; HLL is %d", data[2], familyHLL)
	case data[1] != serialVersion:
		return fmt.Errorf("its serial version is %d; only %d is known", data[1], serialVersion)
	case lgK < MinLgK || lgK > MaxLgK:
		return fmt.Errorf("its lg_k is %d; it must be %d to %d", lgK, MinLgK, MaxLgK)
	case flags&flagBigEndian != 0:
		return errors.New("it is marked big-endian; only little-endian is defined")
	case mode > modeHLL || width > width8:
		return fmt.Errorf("its mode byte %#x is none of LIST, SET, HLL_4, HLL_6 and HLL_8", data[7])
	case 4*int(data[0]) != headerBytes[mode]:
		return fmt.Errorf("it declares a header of %d bytes; its mode has %d", 4*int(data[0]), headerBytes[mode])
	case len(data) < headerBytes[mode]:
		return fmt.Errorf("it has %d bytes; its header alone needs %d", len(data), headerBytes[mode])
	}
	s.Reset(lgK)
	var err error
	switch mode {
	case modeList:
		s.coupons, err = appendTable(s.coupons, data, headerBytes[mode], uint32(data[6]), data[4])
	case modeSet:
		s.coupons, err = appendTable(s.coupons, data, headerBytes[mode], le.Uint32(data[8:]), data[4])
	default:
		err = s.parseRegisters(data, width)
	}
	if err == nil && flags&flagEmpty != 0 && !s.Empty() {
		return errors.New("it is marked empty but holds items")
	}
	return err
}

// appendTable appends the count coupons that fill data from start on.
func appendTable(dst []Coupon, data []byte, start int, count uint32, lgSlots byte) ([]Coupon, error) {
	slots := int64(count)
	if data[5]&flagCompact == 0 {
		if lgSlots > addressBits {
			return nil, fmt.Errorf("it declares a table of 2^%d slots; the most is 2^%d", lgSlots, addressBits)
		}
		slots = 1 << lgSlots
	}
	if err := checkLength(data, int64(start)+4*slots); err != nil {
		return nil, err
	}
	for slot := range slices.Chunk(data[start:], 4) {
		if c := Coupon(le.Uint32(slot)); c.Value() > 0 {
			dst = append(dst, c)
		} else if c != 0 {
			return nil, fmt.Errorf("its coupon %#x has the value 0; values are 1 to %d", uint32(c), maxValue)
		}
	}
	if int64(len(dst)) != int64(count) {
		return nil, fmt.Errorf("it declares %d coupons and holds %d", count, len(dst))
	}
	return dst, nil
}

func checkLength(data []byte, want int64) error {
	if int64(len(data)) != want {
		return fmt.Errorf("it has %d bytes; its header calls for %d", len(data), want)
	}
	return nil
}

func (s *Sketch) parseRegisters(data []byte, width byte) error {
	m, body := 1<<s.lgK, data[headerBytes[modeHLL]:]
	switch width {
	case width4:
		if err := s.parseNibbles(data); err != nil {
			return err
		}
	case width6:
		if err := checkLength(data, int64(headerBytes[modeHLL]+m*3/4+1)); err != nil {
			return err
		}
		s.densify()
		for i := range s.registers {
			s.registers[i] = byte(le.Uint16(body[6*i/8:])>>(6*i%8)) & maxValue
		}
	case width8:
		if err := checkLength(data, int64(headerBytes[modeHLL]+m)); err != nil {
			return err
		}
		s.densify()
		copy(s.registers, body)
	}
	var all uint64
	for i := 0; i < m; i += 8 {
		all |= le.Uint64(s.registers[i:])
	}
	if all&^(maxValue*eachByte) != 0 {
		return fmt.Errorf("it has a register of %d; the most is %d", slices.Max(s.registers), maxValue)
	}
	s.dense = all != 0
	return nil
}

// parseNibbles reads HLL_4, where a nibble counts from the least register and
// the token stands for a value in the table of exceptions.
func (s *Sketch) parseNibbles(data []byte) error {
	start := headerBytes[modeHLL]
	end := start + 1<<s.lgK/2
	base, count, lgSlots := data[6], le.Uint32(data[36:]), data[4]
	if base > maxValue {
		return fmt.Errorf("its least register is %d; the most is %d", base, maxValue)
	}
	if count == 0 && lgSlots == 0 {
		lgSlots = emptyExceptionLgSlots[s.lgK]
	}
	exceptions, err := appendTable(nil, data, end, count, lgSlots)
	if err != nil {
		return err
	}
	s.densify()
	for i, pair := range data[start:end] {
		s.registers[2*i], s.registers[2*i+1] = base+pair&15, base+pair>>4
	}
	token := base + exceptionToken
	if tokens := bytes.Count(s.registers, []byte{token}); tokens != len(exceptions) {
		return fmt.Errorf("%d of its registers refer to exceptions, of which it has %d", tokens, len(exceptions))
	}
	for _, c := range exceptions {
		i := int(c & addressMask)
		if i >= len(s.registers) || s.registers[i] != token || c.Value() < token {
			return fmt.Errorf("its exception %d for register %d does not fit that register", c.Value(), i)
		}
		s.registers[i] = 0xff // so that a second exception for it is refused
	}
	for _, c := range exceptions {
		s.registers[c&addressMask] = c.Value()
	}
	return nil
}
