package main

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
)

// A role is one of the columns that a job takes from a user's table.
type role struct {
	flag, given string // the flag that names the column, and its value
	name        string // the protocol's name for it; by default the given one, or the file's
	holds       holding
	// read is how to read the column from text, if that is known.
	read arrow.DataType
}

// holding is what the column of a role may hold. Only items may be null.
type holding int

const (
	holdsItems holding = iota
	holdsIntegers
	holdsNodes // integers, strings or binaries
	holdsKeys  // any type of key column
)

// findRoles returns the columns that play some roles: those that the flags name,
// or those with the roles' own names, or else whatever columns there are.
func findRoles(names []string, roles []role) (found []int, err error) {
	if len(names) == 1 && roles[0].given == "" && roles[1].given == "" {
		return nil, fmt.Errorf("the only column is %.80q, and two are needed: a %s and its %s", names[0], roles[0].flag, roles[len(roles)-1].flag)
	}
	found = make([]int, len(roles))
	for i, r := range roles {
		if found[i] = formats.FindColumn(names, cmp.Or(r.given, r.name, r.flag)); found[i] < 0 && r.given == "" {
			found[i] = formats.FindColumn(names, r.flag)
		}
	}
	if slices.Max(found) < 0 && isBareEdgeList(names, roles) {
		return []int{0, 1}, nil
	}
	for i, r := range roles {
		for spare := 0; found[i] < 0 && r.given == "" && len(names) == len(roles); spare++ {
			if !slices.Contains(found, spare) {
				found[i] = spare
			}
		}
		if found[i] < 0 {
			return nil, fmt.Errorf("no column is named %q; pass --%s with one of %.300q", cmp.Or(r.given, r.name, r.flag), r.flag, strings.Join(names, ", "))
		}
	}
	return found, nil
}

// isBareEdgeList reports whether a graph's columns have no names, or only those
// of a comment. By custom the first two are then its edges.
func isBareEdgeList(names []string, roles []role) bool {
	return roles[0].name == "src" && roles[0].given == "" && roles[1].given == "" && len(names) > 2 &&
		(names[0] == "column1" && names[1] == "column2" || len(names[0]) > 1 && strings.ContainsAny(names[0][:1], "#%"))
}

// keyType returns the type of key column that holds values of a type, or "".
func keyType(t arrow.DataType) string {
	if d, ok := t.(*arrow.DictionaryType); ok {
		t = d.ValueType
	}
	switch t.ID() {
	case arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW:
		return "string"
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY:
		return "binary"
	case arrow.DATE32, arrow.DATE64:
		return "date32"
	case arrow.TIMESTAMP:
		return "timestamp"
	}
	if arrow.IsInteger(t.ID()) {
		return "int64"
	}
	return ""
}

// checkRoles is findRoles for columns that have types.
func checkRoles(schema *arrow.Schema, roles []role) (found []int, err error) {
	if found, err = findRoles(formats.ColumnNames(schema), roles); err != nil {
		return nil, err
	}
	for i, r := range roles {
		var needs string
		f := schema.Field(found[i])
		switch t := keyType(f.Type); {
		case r.holds == holdsIntegers && t != "int64":
			needs = "integers"
		case r.holds == holdsNodes && t != "int64" && t != "string" && t != "binary":
			needs = "integers, strings or binaries"
		case r.holds == holdsKeys && t == "":
			needs = "integers, strings, binaries, dates or timestamps"
		default:
			continue
		}
		return nil, fmt.Errorf("the %s column %q is %s, and must hold %s; choose another with --%[1]s", r.flag, f.Name, typeName(f.Type), needs)
	}
	return found, nil
}

// openRoles opens files and reads the columns that play some roles, which may depend
// on the columns' names. The caller must call close.
func (in *input) openRoles(cmd *cobra.Command, paths []string, rolesOf func(names []string) []role) (*arrow.Schema, iter.Seq2[arrow.Record, error], error) {
	in.opts.Keys = func(names []string) map[int]arrow.DataType {
		roles, keys := rolesOf(names), map[int]arrow.DataType{}
		found, _ := findRoles(names, roles) // checkRoles reports the error
		for i, column := range found {
			// The columns of a longer key are read like any others, so codes keep their zeros.
			if r := roles[i]; r.read != nil || r.holds != holdsItems && len(roles) == 2 {
				keys[column] = r.read
			}
		}
		return keys
	}
	if err := in.open(cmd, paths); err != nil {
		return nil, nil, err
	}
	schema, records, err := in.source.Table()
	if err != nil {
		return nil, nil, err
	}
	roles := rolesOf(formats.ColumnNames(schema))
	found, err := checkRoles(schema, roles)
	if err != nil {
		return nil, nil, in.blame(err)
	}
	if n := schema.NumFields(); slices.Equal(found, []int{0, 1}) && n > 2 && roles[0].name == "src" && roles[0].given+roles[1].given == "" {
		note(cmd, "%s: took the first two of %d columns for the edges; --source and --target choose others", in.source, n)
	}
	fields := make([]arrow.Field, len(roles))
	for i, r := range roles {
		f := schema.Field(found[i])
		fields[i] = arrow.Field{Name: cmp.Or(r.name, r.given, f.Name), Type: f.Type, Nullable: true}
	}
	schema = arrow.NewSchema(fields, nil)
	return schema, func(yield func(arrow.Record, error) bool) {
		var before int64
		for rec, err := range records {
			columns := make([]arrow.Array, len(roles))
			for i := 0; i < len(roles) && err == nil; i++ {
				if columns[i] = rec.Column(found[i]); roles[i].holds == holdsItems {
					columns[i] = trimFloatItems(columns[i], in.source.GetFileType(rec.ColumnName(found[i])))
				}
				if row := firstNull(columns[i]); row >= 0 && roles[i].holds != holdsItems {
					err = fmt.Errorf("%s has no %s in column %q", in.source.Locate(before+int64(row)), roles[i].flag, rec.ColumnName(found[i]))
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
			before += rec.NumRows()
			if !yield(array.NewRecord(schema, columns, -1), nil) {
				return
			}
		}
	}, nil
}

func firstNull(a arrow.Array) int {
	for row := 0; row < a.Len() && a.NullN() > 0; row++ {
		if a.IsNull(row) {
			return row
		}
	}
	return -1
}
