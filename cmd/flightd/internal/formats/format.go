// Package formats reads and writes users' files: Arrow IPC, Parquet, JSON
// Lines, CSV, TSV and edge lists as tables, and NumPy's .npy as arrays. It also
// reads Megatron's token files and Matrix Market.
//
// [OpenInput] gives an [Input]: one file, or the shards of a table, which it
// gives one schema and decodes on all cores. Each file is a [Source], which sees
// through gzip, zstd and bzip2 and knows a binary format by its first bytes. [Create]
// gives a [Sink], whose file appears only when it is complete, and [CreateFolder]
// a folder of them. Tables pass through as Arrow records of a few megabytes, and
// arrays box by box, so memory does not grow with a file.
//
// Text is read twice. The first pass finds for each column a type that holds
// every value exactly, and the second converts. Where two readings are equally
// good the file is refused with the line, the value and the flag that settles
// it. A writer refuses what its format cannot hold.
package formats

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
)

// Format names a file format. The empty format means "find out".
type Format string

// The formats, as users spell them.
const (
	ArrowFile   Format = "arrow"
	ArrowStream Format = "arrows"
	Parquet     Format = "parquet"
	JSONLines   Format = "jsonl"
	CSV         Format = "csv"
	TSV         Format = "tsv"
	Edges       Format = "edges"
	NPY         Format = "npy"
)

// Names lists the formats.
var Names = []string{"arrow", "arrows", "parquet", "jsonl", "csv", "tsv", "edges", "npy"}

var otherExtensions = map[string]Format{
	"feather": ArrowFile, "ipc": ArrowFile, "arrow_file": ArrowFile, "stream": ArrowStream,
	"pq": Parquet, "parq": Parquet, "ndjson": JSONLines, "json": JSONLines,
	"tab": TSV, "el": Edges, "edgelist": Edges,
}

type compression int

const (
	plain compression = iota
	gzipped
	zstandard
	bzipped // only read
)

// byName returns what a file's extensions say about it.
func byName(path string) (Format, compression) {
	name, c := strings.ToLower(path), plain
	switch ext := filepath.Ext(name); ext {
	case ".gz":
		name, c = strings.TrimSuffix(name, ext), gzipped
	case ".zst", ".zstd":
		name, c = strings.TrimSuffix(name, ext), zstandard
	}
	ext := strings.TrimPrefix(filepath.Ext(name), ".")
	if slices.Contains(Names, ext) {
		return Format(ext), c
	}
	return otherExtensions[ext], c
}

var compressionExtension = regexp.MustCompile(`\.(gz|zstd?|bz2)$`)

// getInputExtension returns a file's extension in lower case, without that of its compression.
func getInputExtension(path string) string {
	return filepath.Ext(compressionExtension.ReplaceAllString(strings.ToLower(path), ""))
}

// getInputFormat returns the format that the name of a file to be read implies, or "".
func getInputFormat(path string) Format {
	format, _ := byName(getInputExtension(path))
	return format
}

// A TableReader yields a table in batches. Records live on the Go heap, so
// they need no release and outlast the next call.
type TableReader interface {
	Schema() *arrow.Schema
	// Read returns the next batch, or io.EOF.
	Read() (arrow.Record, error)
}

// A TableWriter takes a table in batches. Close ends the format, and leaves
// the sink to be committed.
type TableWriter interface {
	Write(arrow.Record) error
	Close() error
}

// FindColumn returns the index of the name that equals want, or else of the
// only one that differs from it in letter case alone, or else -1.
func FindColumn(names []string, want string) int {
	if i := slices.Index(names, want); i >= 0 {
		return i
	}
	same := func(name string) bool { return strings.EqualFold(name, want) }
	i := slices.IndexFunc(names, same)
	if slices.ContainsFunc(names[i+1:], same) {
		return -1
	}
	return i
}

// ColumnNames returns the names of a schema's columns.
func ColumnNames(s *arrow.Schema) []string {
	names := make([]string, s.NumFields())
	for i := range names {
		names[i] = s.Field(i).Name
	}
	return names
}

// batchBytes is roughly how much of a file goes into one record.
const batchBytes = 2 << 20
