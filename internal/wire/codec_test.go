package wire

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/pmem"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noise(seed byte, b []byte) []byte {
	must(rand.NewChaCha8([32]byte{seed}).Read(b))
	return b
}

// mapped returns a mapping of noise. The caller releases it.
func mapped(t testing.TB, size int) *pmem.Mapping {
	dir := pmem.Volatile()
	t.Cleanup(func() { _ = dir.Close() })
	m := must(dir.Scratch(int64(size)))
	noise(1, m.Bytes())
	return m
}

func liveMappings() int {
	n, _ := pmem.Live()
	return n
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func address(b []byte) uintptr { return reflect.ValueOf(b).Pointer() }

// frames cuts a message up as a connection would.
func frames(b []byte, size int) (s mem.BufferSlice) {
	for frame := range slices.Chunk(b, size) {
		s = append(s, mem.SliceBuffer(frame))
	}
	return s
}

func decode(b []byte, frame int) (*flight.FlightData, error) {
	m := new(incoming)
	err := newCodec().Unmarshal(frames(b, frame), m)
	m.Body = m.body[:]
	return m.Proto(), err
}

func TestBytesAreProtobufs(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	some := func() []byte {
		sizes := []int{0, 0, 1, 127, 128, smallPiece, smallPiece + 1, 20_000}
		return noise(byte(r.Int()), make([]byte, sizes[r.IntN(len(sizes))]))
	}
	for range 500 {
		d := Data{Header: some(), Metadata: some()}
		if r.IntN(2) == 0 {
			d.Descriptor = &flight.FlightDescriptor{Cmd: some()}
		}
		for range r.IntN(6) {
			d.Body = append(d.Body, some())
		}
		sent := 0
		d.Sent = func() { sent++ }
		message := must(newCodec().Marshal(&outgoing{Data: d, copyAll: r.IntN(4) == 0}))
		got := message.Materialize()
		if want := must(proto.Marshal(d.Proto())); !bytes.Equal(got, want) {
			t.Fatalf("encoded %d bytes that differ from protobuf's %d", len(got), len(want))
		}
		before := sent
		if message.Free(); before != 0 || sent != 1 {
			t.Fatalf("Sent ran %d times before the message was freed, and %d in all", before, sent)
		}
		back := must(decode(got, 1+r.IntN(5000)))
		if !proto.Equal(back, d.Proto()) || address(back.DataBody)%64 != 0 || cap(back.DataBody) != len(back.DataBody) {
			t.Fatalf("the decoded message differs, or its body at %#x is not aligned and clipped", address(back.DataBody))
		}
	}
}

func TestMappedPiecesAreLeasedNotCopied(t *testing.T) {
	baseline := liveMappings()
	m := mapped(t, 1<<20)
	file := m.Bytes()
	// The last piece is large, but has no capacity to spare.
	body := [][]byte{file[:100], file[4096:300_000], make([]byte, 32), file[len(file)-smallPiece-1:]}
	want := bytes.Join(body, nil)
	message := must(newCodec().Marshal(&outgoing{Header: []byte("header"), Body: body}))
	m.Release()

	if len(message) != 4 || address(message[1].ReadOnlyData()) != address(body[1]) || address(message[3].ReadOnlyData()) != address(body[3]) {
		t.Errorf("gRPC got %d buffers, not two of them in the mapping and two runs of copies", len(message))
	}
	if !bytes.HasSuffix(message.Materialize(), want) || liveMappings() != baseline+1 {
		t.Error("the mapping did not outlive its owner")
	}
	if message.Free(); liveMappings() != baseline {
		t.Error("the mapping outlived the message")
	}
}

func TestOnlyAMappedHeaderIsLeased(t *testing.T) {
	m, own := mapped(t, 1<<16), noise(1, make([]byte, 1<<16))
	want := bytes.Clone(own)
	for _, header := range [][]byte{m.Bytes(), own} {
		message := must((&outgoing{Header: header, Body: [][]byte{{7}}}).marshal())
		lent := slices.ContainsFunc(message, func(b mem.Buffer) bool { return address(b.ReadOnlyData()) == address(header) })
		if address(header) == address(own) {
			clear(own)
		} else {
			m.Release()
		}
		got := must(decode(message.Materialize(), 16<<10))
		if message.Free(); lent == (address(header) == address(own)) || !bytes.Equal(got.DataHeader, want) || string(got.DataBody) != "\a" {
			t.Errorf("the message came back changed, or lent is wrongly %v", lent)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	whole := must(proto.Marshal(&flight.FlightData{
		FlightDescriptor: &flight.FlightDescriptor{Path: []string{"t"}}, DataHeader: []byte("h"), AppMetadata: []byte("m"), DataBody: []byte("body"),
	}))
	for n := range whole {
		f.Add(whole[:n])
	}
	f.Add(slices.Concat(whole, whole))
	f.Add(slices.Concat([]byte{0x20, 0x96, 0x01, 0x2d, 1, 2, 3, 4, 0x31, 1, 2, 3, 4, 5, 6, 7, 8, 0x3a, 1, 9}, whole)) // unknown fields
	f.Add(appendField(nil, fieldBody, 1<<40))
	f.Add([]byte{0x02, 0})
	f.Fuzz(func(t *testing.T, b []byte) {
		got, err := decode(b, 3)
		want := new(flight.FlightData)
		wantErr := proto.Unmarshal(b, want)
		want.ProtoReflect().SetUnknown(nil)
		if err == nil && (wantErr != nil || !proto.Equal(got, want)) {
			t.Fatalf("decoded %v; protobuf gives %v, %v", got, want, wantErr)
		}
		if err != nil && wantErr == nil && !hasGroup(b) {
			t.Fatalf("refused what protobuf accepts: %v", err)
		}
	})
}

// hasGroup finds the one wire type that proto3 never writes, and we refuse.
func hasGroup(b []byte) bool {
	for len(b) > 0 {
		_, kind, n := protowire.ConsumeField(b)
		if kind == protowire.StartGroupType {
			return true
		}
		b = b[n:]
	}
	return false
}

func TestSizeClasses(t *testing.T) {
	last, lastSize := sizeClass(0)
	for lastSize < 1<<largestClass {
		class, size := sizeClass(lastSize + 1)
		again, same := sizeClass(size)
		if class != last+1 || again != class || same != size || size > lastSize*5/4 {
			t.Fatalf("class %d of %d bytes is followed by class %d of %d", last, lastSize, class, size)
		}
		last, lastSize = class, size
	}
	if last != len(buffers.classes)-1 {
		t.Errorf("%d classes fill a pool of %d", last+1, len(buffers.classes))
	}
}
