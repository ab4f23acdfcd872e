package formats

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

func BenchmarkReadText(b *testing.B) {
	for name, row := range map[string]func(dst []byte, i int) []byte{
		"edges.txt": func(dst []byte, i int) []byte { return fmt.Appendf(dst, "%d %d\n", i, i*7919%1000003) },
		"mixed.csv": func(dst []byte, i int) []byte {
			return fmt.Appendf(dst, "%d,user%d,%v,2020-01-%02d\n", i, i%1000, rand.Float64(), 1+i%28)
		},
		"mixed.jsonl": func(dst []byte, i int) []byte {
			return fmt.Appendf(dst, `{"id":%d,"user":"u%d","x":[%v,1.5]}`+"\n", i, i%1000, rand.Float64())
		},
	} {
		b.Run(name, func(b *testing.B) {
			var content []byte
			for i := range 200_000 {
				content = row(content, i)
			}
			path := filepath.Join(b.TempDir(), name)
			must(b, os.WriteFile(path, content, 0o600))
			b.SetBytes(int64(len(content)))
			for b.Loop() {
				readAll(b, path, ReadOptions{Header: "no"})
			}
		})
	}
}

func BenchmarkReadParquetTokens(b *testing.B) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "tokens", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32), Nullable: true}}, nil)
	rows := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	lists := rows.Field(0).(*array.ListBuilder)
	for range 4000 {
		lists.Append(true)
		for range rand.IntN(2048) {
			lists.ValueBuilder().(*array.Int32Builder).Append(rand.Int32N(50_000))
		}
	}
	b.SetBytes(4 * int64(lists.ValueBuilder().Len()))
	var file bytes.Buffer
	w, err := writeParquet(&file, schema)
	must(b, err)
	must(b, errors.Join(w.Write(rows.NewRecord()), w.Close()))
	path := filepath.Join(b.TempDir(), "tokens.parquet")
	must(b, os.WriteFile(path, file.Bytes(), 0o600))
	for b.Loop() {
		readAll(b, path, ReadOptions{})
	}
}

func readAll(b *testing.B, path string, opts ReadOptions) {
	in, err := OpenInput(b.Context(), []string{path}, nil, opts)
	must(b, err)
	defer in.Close()
	_, records, err := in.Table()
	must(b, err)
	for _, err := range records {
		must(b, err)
	}
}
