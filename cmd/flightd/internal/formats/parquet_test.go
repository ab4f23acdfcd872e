package formats

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flightd/flightd/internal/fault"
)

// A footer has no checksum, so damage may pass; it must not crash.
func TestDamagedNestedParquetIsAnError(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Nullable: true, Type: arrow.StructOf(
		arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		arrow.Field{Name: "m", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32), Nullable: true},
	)}}, nil)
	rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(
		`[{"s": {"n": 1, "m": [{"key": "a", "value": 2}, {"key": "b", "value": null}]}}, {"s": null}, {"s": {"n": 3, "m": []}}]`))
	must(t, err)
	var sound bytes.Buffer
	w, err := writeParquet(&sound, schema)
	must(t, err)
	must(t, errors.Join(w.Write(rec), w.Close()))
	if got, _, err := load(sound.String(), ReadOptions{}); err != nil || !strings.Contains(got, `| null | {"n":3,"m":[]}`) {
		t.Fatalf("the sound file gave %s, %v", got, err)
	}
	refused := 0
	for at := len("PAR1"); at < sound.Len()-8; at++ {
		damaged := bytes.Clone(sound.Bytes())
		damaged[at] ^= 0x55
		if _, _, err := load(string(damaged), ReadOptions{}); errors.Is(err, fault.Invalid) {
			refused++
		} else if err != nil {
			t.Errorf("byte %d: %v is not of the class Invalid", at, err)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

// fastparquet appends row groups to a file with whatever codec it is given.
func TestRowGroupsWithDifferentCodecs(t *testing.T) {
	type row struct{ N int64 }
	var content []byte
	var all format.FileMetaData
	for i, codec := range []compress.Codec{&parquet.Uncompressed, &parquet.Snappy, &parquet.Gzip} {
		var one bytes.Buffer
		must(t, parquet.Write(&one, []row{{int64(i)}}, parquet.Compression(codec)))
		f, err := openParquet(bytes.NewReader(one.Bytes()), int64(one.Len()))
		must(t, err)
		group := f.Metadata().RowGroups[0]
		group.Columns[0].MetaData.DataPageOffset += int64(len(content))
		all.Schema, all.RowGroups = f.Metadata().Schema, append(all.RowGroups, group)
		content = append(content, one.Bytes()[:one.Len()-len(parquetMagic)]...)
	}
	footer, err := parquetFooter(&all)
	must(t, err)
	if got, _, err := load(string(content)+string(footer), ReadOptions{}); err != nil || squeeze(got) != "N:int64 | 0 | 1 | 2" {
		t.Errorf("got %s, %v", got, err)
	}
}
