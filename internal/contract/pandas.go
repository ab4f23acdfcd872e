package contract

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"regexp"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

const pandasKey = "pandas"

var (
	emptyArray = jsontext.Value("[]")
	// nullableDtype matches the names of pandas' masked numeric dtypes.
	nullableDtype = regexp.MustCompile(`^(U?Int|Float)\d+$`)
)

// pandasMetadata is the schema metadata that gives columns their pandas dtypes and
// labels, and says which of them form the index.
type pandasMetadata struct {
	document object // nil if the schema has none
	// entries has the description of each column, by field name.
	entries map[string]object
	// indexLevels are field names, or descriptions of a range.
	indexLevels []jsontext.Value
	changed     bool
}

func parsePandas(schema *arrowipc.Schema) *pandasMetadata {
	p := &pandasMetadata{document: parseObject([]byte(getMetadata(schema.Metadata, pandasKey))), entries: map[string]object{}}
	for _, value := range decodeJSON[[]jsontext.Value](p.document.get("columns")) {
		entry := parseObject(value)
		p.entries[cmp.Or(entry.getString("field_name"), entry.getString("name"))] = entry
	}
	p.indexLevels = decodeJSON[[]jsontext.Value](p.document.get("index_columns"))
	return p
}

// render returns metadata with the entries of fields, if anything has changed.
func (p *pandasMetadata) render(metadata [][2]string, fields []*arrowipc.Field) [][2]string {
	if !p.changed || p.document == nil {
		return metadata
	}
	entries, described := []jsontext.Value{}, map[string]bool{}
	for _, f := range fields {
		if entry := p.entries[f.Name]; entry != nil {
			entries, described[f.Name] = append(entries, entry.encode()), true
		}
	}
	levels := slices.DeleteFunc(slices.Clone(p.indexLevels), func(level jsontext.Value) bool {
		return level.Kind() == '"' && !described[decodeJSON[string](level)]
	})
	document := p.document.with("columns", encodeJSON(entries)).with("index_columns", encodeJSON(levels))
	return withMetadata(metadata, pandasKey, string(document.encode()))
}

func (p *pandasMetadata) findIndexLevel(name string) int {
	return slices.IndexFunc(p.indexLevels, func(level jsontext.Value) bool {
		return level.Kind() == '"' && decodeJSON[string](level) == name
	})
}

func (p *pandasMetadata) isUnnamedIndex(name string) bool {
	return p.findIndexLevel(name) >= 0 && p.entries[name].get("name").Kind() == 'n'
}

// useStringLabels removes the instruction to parse column labels as numbers or tuples,
// which fails on a name that is neither.
func (p *pandasMetadata) useStringLabels() {
	levels := decodeJSON[[]jsontext.Value](p.document.get("column_indexes"))
	if len(levels) > 1 || len(levels) == 1 && parseObject(levels[0]).getString("pandas_type") != "unicode" {
		p.document, p.changed = p.document.with("column_indexes", emptyArray), true
	}
}

func withLabel(entry object, name string) object {
	return entry.with("name", encodeJSON(name)).with("field_name", encodeJSON(name))
}

// renameColumns keeps only the columns that are keys of newNames.
func (p *pandasMetadata) renameColumns(newNames map[string]string) {
	entries := map[string]object{}
	for name, newName := range newNames {
		entry := p.entries[name]
		if entry != nil && newName != name {
			entry = withLabel(entry, newName)
		}
		if newName != name && p.findIndexLevel(name) < 0 {
			p.useStringLabels()
		}
		entries[newName] = entry
	}
	var levels []jsontext.Value
	for _, level := range p.indexLevels {
		if level.Kind() != '"' {
			levels = append(levels, level)
		} else if newName, remains := newNames[decodeJSON[string](level)]; remains {
			levels = append(levels, encodeJSON(newName))
		}
	}
	p.entries, p.indexLevels, p.changed = entries, levels, true
}

// addColumns takes the dtypes of fields from added. They do not join the index.
func (p *pandasMetadata) addColumns(added *pandasMetadata, fields []*arrowipc.Field) {
	if p.document == nil && added.document != nil {
		p.document = added.document.with("column_indexes", emptyArray)
	}
	if !bytes.Equal(p.document.get("column_indexes"), added.document.get("column_indexes")) {
		p.useStringLabels()
	}
	for _, f := range fields {
		// The table may have metadata for a column of this name that it never stored.
		if i := p.findIndexLevel(f.Name); i >= 0 {
			p.indexLevels = slices.Delete(p.indexLevels, i, i+1)
		}
		if p.entries[f.Name] = added.entries[f.Name]; added.findIndexLevel(f.Name) >= 0 && p.entries[f.Name] != nil {
			p.entries[f.Name] = withLabel(p.entries[f.Name], f.Name)
			p.useStringLabels()
		}
	}
	p.changed = true
}

// adoptColumn takes the entry of an input column that is converted to the field to,
// unless p already has one.
func (p *pandasMetadata) adoptColumn(input *pandasMetadata, from, to *arrowipc.Field) {
	entry := input.entries[from.Name]
	if entry == nil || p.entries[to.Name] != nil {
		return
	}
	if p.document == nil {
		p.document = input.document
		p.indexLevels = slices.DeleteFunc(slices.Clone(input.indexLevels), func(level jsontext.Value) bool { return level.Kind() != '"' })
	}
	p.entries[to.Name], p.changed = retypeEntry(entry, from, to), true
}

// retypeEntry returns an entry that is valid for the type to. pandas would convert the
// values back to the dtype of from, which may not hold them.
func retypeEntry(entry object, from, to *arrowipc.Field) object {
	dtype := "object"
	switch nullable := nullableDtype.MatchString(entry.getString("numpy_type")); {
	case arrowipc.SameType(from, to), from.IsString() && to.IsString():
		return entry
	case nullable && to.IsInteger() && isSigned(to):
		dtype = fmt.Sprint("Int", 8*to.Width)
	case nullable && to.IsInteger():
		dtype = fmt.Sprint("UInt", 8*to.Width)
	case nullable && to.Type.ID == arrowipc.TypeFloat && to.Width > 2:
		dtype = fmt.Sprint("Float", 8*to.Width)
	}
	return entry.with("pandas_type", encodeJSON("object")).with("numpy_type", encodeJSON(dtype)).with("metadata", jsontext.Value("null"))
}
