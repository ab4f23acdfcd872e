package contract

import (
	"encoding/json/jsontext"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

const (
	// HuggingFaceKey is the schema metadata that has the features.
	HuggingFaceKey = "huggingface"
	classLabelType = "ClassLabel"
)

// featureMetadata is the schema metadata that has the Hugging Face feature of each column.
type featureMetadata struct {
	document object
	byName   map[string]jsontext.Value
	changed  bool
}

func parseFeatures(schema *arrowipc.Schema) *featureMetadata {
	m := &featureMetadata{document: parseObject([]byte(getMetadata(schema.Metadata, HuggingFaceKey))), byName: map[string]jsontext.Value{}}
	for _, feature := range parseObject(parseObject(m.document.get("info")).get("features")) {
		m.byName[feature.name] = feature.value
	}
	return m
}

// set replaces a column's feature, or removes it if feature is nil.
func (m *featureMetadata) set(name string, feature jsontext.Value) {
	m.changed = m.changed || feature != nil || m.byName[name] != nil
	m.byName[name] = feature
}

// renameColumns keeps only the columns that are keys of newNames.
func (m *featureMetadata) renameColumns(newNames map[string]string) {
	byName := map[string]jsontext.Value{}
	for name, newName := range newNames {
		byName[newName] = m.byName[name]
	}
	m.byName, m.changed = byName, len(m.byName) > 0
}

// render returns metadata with the features of fields, if any has changed.
func (m *featureMetadata) render(metadata [][2]string, fields []*arrowipc.Field) [][2]string {
	if !m.changed {
		return metadata
	}
	var features object
	for _, f := range fields {
		if feature := m.byName[f.Name]; feature != nil {
			features = append(features, member{f.Name, feature})
		}
	}
	info := parseObject(m.document.get("info")).with("features", features.encode())
	return withMetadata(metadata, HuggingFaceKey, string(m.document.with("info", info.encode()).encode()))
}

// A feature is a tree. A list is an array of one feature, or an object with "_type" and
// "feature". A struct is an object of features by field name. A path has only field
// names, because older releases describe a struct of lists as a list of structs.

// findFeature returns the feature at path, below any lists, or nil.
func findFeature(feature jsontext.Value, path []string) (found object) {
	replaceFeature(feature, path, func(leaf object) object {
		found = leaf
		return leaf
	})
	return found
}

// replaceFeature returns feature with replace applied at path, or nil if it has no such path.
func replaceFeature(feature jsontext.Value, path []string, replace func(object) object) jsontext.Value {
	if feature.Kind() == '[' {
		if items := decodeJSON[[]jsontext.Value](feature); len(items) == 1 {
			if item := replaceFeature(items[0], path, replace); item != nil {
				return encodeJSON([]jsontext.Value{item})
			}
		}
		return nil
	}
	node, name := parseObject(feature), "feature"
	switch typed := node.getString("_type") != ""; {
	case typed && node.get(name) != nil:
	case typed && len(path) == 0:
		return replace(node).encode()
	case typed || len(path) == 0:
		return nil
	default:
		name, path = path[0], path[1:]
	}
	if child := replaceFeature(node.get(name), path, replace); child != nil {
		return node.with(name, child).encode()
	}
	return nil
}

func getClassNames(feature object) []string {
	if feature.getString("_type") != classLabelType {
		return nil
	}
	return decodeJSON[[]string](feature.get("names"))
}

// setClassNames makes the feature at path in a column a ClassLabel. If the column has no
// such path, it starts from the feature fallback.
func (m *featureMetadata) setClassNames(column string, path, names []string, fallback jsontext.Value) {
	label := object{{"names", encodeJSON(names)}, {"_type", encodeJSON(classLabelType)}}
	for _, feature := range []jsontext.Value{m.byName[column], fallback} {
		if replaced := replaceFeature(feature, path, func(object) object { return label }); replaced != nil {
			m.set(column, replaced)
			return
		}
	}
}

// mergeClassNames returns known followed by the new names of input, and the id in that
// list of each class of input. ids is nil if no id changes.
func mergeClassNames(known, input []string) (merged []string, ids []int64) {
	if shared := min(len(known), len(input)); slices.Equal(known[:shared], input[:shared]) {
		return append(slices.Clip(known), input[shared:]...), nil
	}
	byName := make(map[string]int64, len(known))
	for id, name := range slices.Backward(known) {
		byName[name] = int64(id)
	}
	merged = slices.Clip(known)
	for _, name := range input {
		if _, ok := byName[name]; !ok {
			byName[name], merged = int64(len(merged)), append(merged, name)
		}
		ids = append(ids, byName[name])
	}
	return merged, ids
}
