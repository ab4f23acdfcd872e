package formats

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
)

// ReadOptions resolve what a file leaves ambiguous. The zero value detects everything.
type ReadOptions struct {
	Format    Format
	Delimiter byte   // ' ' stands for any run of spaces and tabs
	Quote     string // "double" or "none"
	Header    string // "yes" or "no"
	Decimal   string // "point" or "comma"
	Dates     string // "dmy" or "mdy"
	// Skip holds the lines to leave out. If it is not nil, no other line is
	// taken for a title, units or totals. If it is empty, rows of empty fields are loaded too.
	Skip  []LineRange
	Nulls []string                  // further spellings of a missing value
	Types map[string]arrow.DataType // by column name, in any letter case
	// Like is the schema of the table that the rows are written to. Columns of
	// text take its names, order and types.
	Like *arrow.Schema
	// Hints gives types by column name, when the files may have other columns than the table.
	Hints *arrow.Schema
	// Keys picks, from the names of a text file's columns, those that must have a
	// value in every row, with their types. A column with a nil type holds ids: int64
	// if all look like numbers. Of several such columns, all are int64 or all text.
	Keys func(names []string) map[int]arrow.DataType

	// FillMissingColumns makes null the nullable columns of Like that no Parquet or Arrow file has.
	FillMissingColumns bool
	// RequireKeys rejects a JSON object that omits a column, whose stored value an update would erase.
	RequireKeys bool
	// SortPaths reads the paths in natural order instead of the order given.
	SortPaths bool
	// PythonSyntax makes messages name options as keyword arguments instead of flags.
	PythonSyntax bool

	Note     func(string)            // told of each choice that may surprise
	Progress func(done, total int64) // in bytes over all passes; total is -1 if unknown

	partial       bool          // whether the table may have columns that are missing from the file
	partitionKeys []string      // columns that the path supplies, unless the file has them
	unified       *arrow.Schema // the types that text must take to agree with other shards
}

// findRequestedType returns the type that the user, or else the table to be appended
// to, gives a column, or nil.
func (o *ReadOptions) findRequestedType(column string) arrow.DataType {
	given := slices.Sorted(maps.Keys(o.Types))
	if i := FindColumn(given, column); i >= 0 {
		return o.Types[given[i]]
	}
	return cmp.Or(typeIn(o.Like, column), typeIn(o.Hints, column))
}

// typeIn returns nil if there is no such column, or no schema.
func typeIn(s *arrow.Schema, column string) arrow.DataType {
	if s == nil || !s.HasField(column) {
		return nil
	}
	return s.Field(s.FieldIndices(column)[0]).Type
}

// listExpectedFields returns the fields of Like that a file with the given
// column names must supply: all but the partition columns that are missing from it.
func (o *ReadOptions) listExpectedFields(names []string) []arrow.Field {
	if o.Like == nil {
		return nil
	}
	return slices.DeleteFunc(o.Like.Fields(), func(f arrow.Field) bool {
		return slices.Contains(o.partitionKeys, f.Name) && FindColumn(names, f.Name) < 0
	})
}

// hasFixedColumns reports whether the caller expects certain columns, so that a
// column derived from a file's name or metadata is added only if it is among them.
func (o *ReadOptions) hasFixedColumns() bool { return o.Like != nil || o.Hints != nil || o.Keys != nil }

// A LineRange is the lines First to Last, counted from 1.
type LineRange struct{ First, Last int }

func (o *ReadOptions) skips(line int) bool {
	for _, r := range o.Skip {
		if r.First <= line && line <= r.Last {
			return true
		}
	}
	return false
}

func (o *ReadOptions) notef(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

// pythonOptions holds the keyword arguments whose values are not the flag's as a string.
var pythonOptions = map[[2]string]string{
	{"header", "yes"}: "header=True", {"header", "no"}: "header=False",
	{"skip", "none"}: "skip=[]", {"null", "VALUE"}: "nulls=[VALUE]",
}

// formatOption spells an option and its value for a message.
func (o *ReadOptions) formatOption(name, value string) string {
	if o.PythonSyntax {
		return cmp.Or(pythonOptions[[2]string{name, value}], fmt.Sprintf("%s=%q", name, value))
	}
	return "--" + name + " " + quoteForShell(value)
}

// formatChoice spells two alternative values of an option.
func (o *ReadOptions) formatChoice(name, first, second string) string {
	return o.formatOption(name, first) + " or " + o.formatOption(name, second)
}

// formatSkip spells the option that leaves out a line.
func (o *ReadOptions) formatSkip(line int) string {
	if o.PythonSyntax {
		return fmt.Sprintf("skip=[%d]", line)
	}
	return fmt.Sprint("--skip ", line)
}

// formatType spells the option that sets a column's type.
func (o *ReadOptions) formatType(column, typeName string) string {
	if o.PythonSyntax {
		return fmt.Sprintf("types={%q: %q}", column, typeName)
	}
	return o.formatOption("type", column+"="+typeName)
}

// formatTypeName spells the name of that option.
func (o *ReadOptions) formatTypeName() string {
	if o.PythonSyntax {
		return "types="
	}
	return "--type"
}

func quoteForShell(argument string) string {
	if strings.Trim(argument, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_=.,:-") == "" {
		return argument
	}
	return "'" + strings.ReplaceAll(argument, "'", `'\''`) + "'"
}
