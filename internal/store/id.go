package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
)

// ID is the random identity of a dataset, a transaction or a stage.
type ID [12]byte

// NewID returns an ID that has never been used.
func NewID() (id ID) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) == hex.EncodedLen(len(id)) {
		var parsed ID
		if _, err := hex.Decode(parsed[:], text); err == nil {
			*id = parsed
			return nil
		}
	}
	return fmt.Errorf("%.64q is not an id of %d hexadecimal digits", text, hex.EncodedLen(len(id)))
}

// MaxSlots is the most slots that files can be spread over.
const MaxSlots = 1024

// File names a segment, on every node that has a copy.
type File struct {
	// Tx wrote the file, and protects it from the sweep while it is open.
	Tx       ID
	Slot     uint16
	Volatile bool
	// Serial is random, since several nodes write under one transaction.
	Serial uint64
}

const (
	durableSuffix  = ".seg"
	volatileSuffix = ".mem"
)

// String returns the file's name in the data directory.
func (f File) String() string {
	suffix := durableSuffix
	if f.Volatile {
		suffix = volatileSuffix
	}
	return fmt.Sprintf("%s-%016x-%d%s", f.Tx, f.Serial, f.Slot, suffix)
}

// ParseFile is the inverse of File.String.
func ParseFile(name string) (f File, ok bool) {
	tx, rest, _ := strings.Cut(name, "-")
	_, err := fmt.Sscanf(rest, "%16x-%d", &f.Serial, &f.Slot)
	f.Volatile = strings.HasSuffix(name, volatileSuffix)
	return f, err == nil && f.Tx.UnmarshalText([]byte(tx)) == nil && f.String() == name
}

// MarshalText implements encoding.TextMarshaler.
func (f File) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *File) UnmarshalText(text []byte) error {
	parsed, ok := ParseFile(string(text))
	if !ok {
		return fmt.Errorf("%.64q is not the name of a segment", text)
	}
	*f = parsed
	return nil
}

func (f File) less(g File) bool {
	return cmp.Or(cmp.Compare(f.Serial, g.Serial), bytes.Compare(f.Tx[:], g.Tx[:])) < 0
}
