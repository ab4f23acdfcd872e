package formats

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
)

// This file adapts the conversions of package contract to the arrays of Arrow Go.

// conform converts between an Arrow type and the one that Parquet stores it as, and fails
// if a value would change. Buffers that need no change are shared.
func conform(a arrow.Array, to arrow.DataType) (arrow.Array, error) {
	if arrow.TypeEqual(a.DataType(), to, arrow.CheckMetadata()) {
		return a, nil
	}
	encoded, isDictionary := a.(*array.Dictionary)
	if t, ok := to.(*arrow.DictionaryType); ok && isDictionary {
		// Batches keep sharing one array of values, which is then sent only once.
		indices, err := conform(encoded.Indices(), t.IndexType)
		if err != nil {
			return nil, err
		}
		values, err := conform(encoded.Dictionary(), t.ValueType)
		if err != nil {
			return nil, err
		}
		return array.NewDictionaryArray(t, indices, values), nil
	}
	schema := arrow.NewSchema([]arrow.Field{{Type: a.DataType(), Nullable: true}, {Type: to, Nullable: true}}, nil)
	importer, err := arrowipc.NewImporter(schema)
	if err != nil {
		return nil, err
	}
	converted, err := contract.ConvertStorage(importer.ViewColumn(0, a), importer.Schema().Fields[1])
	if err != nil {
		return nil, err
	}
	return converted.Arrow(to), nil
}

func nulls(t arrow.DataType, n int) arrow.Array {
	b := array.NewBuilder(memory.DefaultAllocator, t)
	b.AppendNulls(n)
	return b.NewArray()
}

// needsConversion reports whether a shard's columns differ from those of schema in type or meaning.
func needsConversion(shard, schema *arrow.Schema) bool {
	own, _ := shard.Metadata().GetValue(contract.HuggingFaceKey)
	features, _ := schema.Metadata().GetValue(contract.HuggingFaceKey)
	fields := schema.Fields()
	for i, f := range shard.Fields() {
		target := findField(fields, i, f.Name)
		if target < 0 || !arrow.TypeEqual(f.Type, fields[target].Type, arrow.CheckMetadata()) || !f.Metadata.Equal(fields[target].Metadata) {
			return true
		}
	}
	return own != features
}

// mergeAnnotations returns schema with the class names, categories and pandas dtypes of all shards.
func mergeAnnotations(schema *arrow.Schema, shards []*shard) (*arrow.Schema, error) {
	if !slices.ContainsFunc(shards, func(s *shard) bool { return s.syntax == typed && needsConversion(s.schema, schema) }) {
		return schema, nil
	}
	columns, err := arrowipc.NewSchema(schema)
	if err != nil {
		return nil, err
	}
	// The first shard's dtypes may be too narrow for the unified types, so they are derived again.
	target := contract.New(columns).WithoutPandasMetadata()
	for _, s := range shards {
		c, err := newShardConverter(s.schema, target, contract.Options{Cast: true})
		if err != nil {
			return nil, blame(s.path, err)
		}
		target = c.converter.Schema()
	}
	return target.Arrow()
}

// A shardConverter gives the columns of a shard's records the types and class ids of all shards.
type shardConverter struct {
	importer  *arrowipc.Importer
	converter *contract.Converter
	plan      *contract.Plan
	// targets has the index in the target of each of the shard's columns.
	targets []int
	// dictionaries has the last one of each column, so that records keep sharing it.
	dictionaries map[int]exportedDictionary
}

type exportedDictionary struct {
	source *arrowipc.Array
	values arrow.Array
}

func newShardConverter(shard *arrow.Schema, target *contract.Schema, options contract.Options) (*shardConverter, error) {
	importer, err := arrowipc.NewImporter(shard)
	if err != nil {
		return nil, err
	}
	c := &shardConverter{importer: importer, dictionaries: map[int]exportedDictionary{}}
	for i, f := range shard.Fields() {
		if i >= len(target.Fields) || target.Fields[i].Name != f.Name {
			if i, err = target.Index(f.Name); err != nil {
				return nil, err
			}
		}
		c.targets, options.OutputIDs = append(c.targets, i), append(options.OutputIDs, target.IDs[i])
	}
	options.Output = target.Project(c.targets)
	c.converter = contract.NewConverter(target, options)
	c.plan, err = c.converter.GetPlan(importer.Schema())
	return c, err
}

// convert returns the columns of rec, in its order, in the types that they have in schema.
func (c *shardConverter) convert(rec arrow.Record, schema *arrow.Schema) ([]arrow.Array, error) {
	input, err := c.importer.Batch(rec)
	if err != nil {
		return nil, err
	}
	output, err := c.plan.Convert(input)
	if err != nil {
		return nil, err
	}
	columns := slices.Clone(rec.Columns())
	for i, column := range output.Columns {
		t := schema.Field(c.targets[i]).Type
		if column == input.Columns[i] && arrow.TypeEqual(columns[i].DataType(), t) {
			continue
		}
		columns[i] = column.Arrow(t)
		if encoded, ok := columns[i].(*array.Dictionary); ok {
			if c.dictionaries[i].source != column.Dictionary {
				c.dictionaries[i] = exportedDictionary{column.Dictionary, encoded.Dictionary()}
			}
			columns[i] = array.NewDictionaryArray(t, encoded.Indices(), c.dictionaries[i].values)
		}
	}
	return columns, nil
}
