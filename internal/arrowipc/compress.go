package arrowipc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Compression is how each buffer of a body is compressed.
type Compression uint8

// The compressions. A codec's number in Message.fbs is one less.
const (
	Uncompressed Compression = iota
	LZ4
	Zstd
)

// A compressed buffer starts with its decoded length, or with -1 if the rest is
// not compressed after all.
const prefixSize = 8

var (
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true)) })
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) })
)

func (c Compression) decodedSize(data []byte) int64 {
	if c == Uncompressed || len(data) < prefixSize || intAt(data, 8, 0) == -1 {
		return int64(len(data))
	}
	return int64(min(le.Uint64(data), math.MaxInt64))
}

// decompress trusts that decodedSize is within the limit.
func (c Compression) decompress(data []byte) ([]byte, error) {
	if c == Uncompressed || len(data) == 0 {
		return data, nil
	}
	if len(data) < prefixSize {
		return nil, errors.New("a compressed buffer is shorter than its length")
	}
	size, packed := intAt(data, 8, 0), data[prefixSize:]
	if size == -1 {
		return packed, nil
	}
	// No zstd block of 4 bytes gives more than 128 KiB, and lz4 gives far less.
	if size > int64(len(packed))<<15 {
		return nil, fmt.Errorf("a buffer of %d compressed bytes declares %d", len(packed), size)
	}
	var err error
	plain := allocate(int(size))
	if c == LZ4 {
		_, err = io.ReadFull(lz4.NewReader(bytes.NewReader(packed)), plain)
	} else if decoder, failure := zstdDecoder(); failure != nil {
		err = failure
	} else {
		plain, err = decoder.DecodeAll(packed, plain[:0])
	}
	if err != nil || int64(len(plain)) != size {
		return nil, errors.Join(fmt.Errorf("a compressed buffer does not hold the %d bytes that it declares", size), err)
	}
	return plain, nil
}

func (c Compression) compress(data []byte) ([]byte, error) {
	if c == Uncompressed || len(data) == 0 {
		return data, nil
	}
	packed := le.AppendUint64(nil, uint64(len(data)))
	if c == Zstd {
		encoder, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		return encoder.EncodeAll(data, packed), nil
	}
	out := bytes.NewBuffer(packed)
	w := lz4.NewWriter(out)
	err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	if err == nil {
		_, err = w.Write(data)
	}
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}
