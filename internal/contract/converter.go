package contract

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
)

// maxConvertedBytes bounds the rows that are converted at once, since decoding a
// dictionary or filling in nulls can multiply their size.
const maxConvertedBytes = 4 << 20

// Options are the choices of a write.
type Options struct {
	// Cast is for a target that the user gave for this data. Floats are then rounded to a
	// narrower type, and the target takes its missing annotations from the input.
	Cast bool
	// Output has the columns to produce, if they are not all those of the target, and
	// OutputIDs their ids. A column with the id 0 is not the target's, and has no annotations.
	Output    *arrowipc.Schema
	OutputIDs []int
}

// Converter converts the input of one write to a target schema, and records the class
// names and categories that the input adds. It is not safe for concurrent use.
type Converter struct {
	target  *Schema
	options Options
	output  *arrowipc.Schema
	// ids has the column id of each field of output, or 0.
	ids []int

	categories map[FieldKey]*Categories
	enumKeys   map[FieldKey]string // of the fields that become Polars enums
	features   *featureMetadata
	pandas     *pandasMetadata
	recoder    *Recoder
	lastPlan   *Plan
}

// NewConverter returns a converter to target.
func NewConverter(target *Schema, options Options) *Converter {
	c := &Converter{target: target, options: options, output: target.Schema, ids: target.IDs, enumKeys: map[FieldKey]string{}}
	if options.Output != nil {
		c.output, c.ids = options.Output, options.OutputIDs
	}
	c.categories = target.declaredCategories()
	c.recoder = &Recoder{fields: c.output.Fields, ids: c.ids, categories: c.categories, strict: true}
	return c
}

func (c *Converter) getFeatures() *featureMetadata {
	if c.features == nil {
		c.features = parseFeatures(c.target.Schema)
	}
	return c.features
}

// Schema returns the target with what the input so far has added to it. That is the
// target itself if nothing was added.
func (c *Converter) Schema() *Schema {
	s := c.target
	metadata := s.Metadata
	if c.features != nil {
		metadata = c.features.render(metadata, s.Fields)
	}
	if c.pandas != nil {
		metadata = c.pandas.render(metadata, s.Fields)
	}
	if slices.Equal(metadata, s.Metadata) && maps.Equal(c.categories, s.Categories) && len(c.enumKeys) == 0 {
		return s
	}
	return s.withCategories(metadata, maps.Clone(c.categories), c.enumKeys)
}

// Plan converts batches of one input schema.
type Plan struct {
	// Rewrites is set if the output has other buffers than the input, apart from the
	// indices of ordered dictionaries. Checks is set if the values must be inspected.
	Rewrites, Checks bool
	// ChangesKind is set if a column differs in more than its layout, its nullability, the
	// order of its fields and the width of its integers.
	ChangesKind bool

	converter     *Converter
	input         *Schema
	inputFeatures *featureMetadata // nil if they cannot differ from the target's
	// reinterprets ignores extension types and nullability, and equates int64 and duration.
	reinterprets bool
	// sources has the input column of each output column, or -1 for nulls.
	sources []int
	steps   []step
}

// Plan matches the columns of input with the target's by name, and adds the class names
// and recorded categories of input to the target. A type that cannot be converted is
// refused only when a batch has a value that is not null.
func (c *Converter) Plan(input *Schema) (*Plan, error) {
	p := &Plan{converter: c, input: input, steps: make([]step, len(c.output.Fields))}
	if err := p.matchColumns(); err != nil {
		return nil, err
	}
	if getMetadata(input.Metadata, HuggingFaceKey) != getMetadata(c.target.Metadata, HuggingFaceKey) {
		p.inputFeatures = parseFeatures(input.Schema)
	}
	if c.options.Cast {
		p.adoptAnnotations()
	}
	for i, to := range c.output.Fields {
		source := p.sources[i]
		if source < 0 {
			continue
		}
		at := location{column: to.Name, key: FieldKey{ColumnID: c.ids[i]}, inputKey: FieldKey{ColumnID: input.IDs[source]}}
		var err error
		if p.steps[i], err = p.planField(input.Fields[source], to, at); err != nil {
			return nil, newColumnError(to.Name, err)
		}
	}
	c.lastPlan = p
	return p, nil
}

func (p *Plan) matchColumns() error {
	c := p.converter
	var extra int
	p.sources, extra = matchFields(p.input.Fields, c.output.Fields)
	var optional []int
	if slices.Contains(p.sources, -1) && c.options.Output == nil {
		optional = c.target.OptionalColumns()
	}
	for i, source := range p.sources {
		p.Rewrites, p.ChangesKind = p.Rewrites || source != i, p.ChangesKind || source < 0
		if source < 0 && !slices.Contains(optional, i) {
			extra = i
		}
	}
	if extra >= 0 {
		return fault.Invalid.Errorf("the input has the columns [%.400s], and needs [%.400s]", joinNames(p.input.Fields), joinNames(c.output.Fields))
	}
	return nil
}

// matchFields returns the index in from of each field of to, or -1. Repeated names are
// paired in order. extra is a field of from that is not used, or -1.
func matchFields(from, to []*arrowipc.Field) (sources []int, extra int) {
	sources = make([]int, len(to))
	if slices.EqualFunc(from, to, func(a, b *arrowipc.Field) bool { return a.Name == b.Name }) {
		for i := range sources {
			sources[i] = i
		}
		return sources, -1
	}
	unused := make(map[string][]int, len(from))
	for i, f := range from {
		unused[f.Name] = append(unused[f.Name], i)
	}
	for i, f := range to {
		if sources[i] = -1; len(unused[f.Name]) > 0 {
			sources[i], unused[f.Name] = unused[f.Name][0], unused[f.Name][1:]
		}
	}
	return sources, slices.IndexFunc(from, func(f *arrowipc.Field) bool { return len(unused[f.Name]) > 0 })
}

func joinNames(fields []*arrowipc.Field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return strings.Join(names, ", ")
}

func (p *Plan) adoptAnnotations() {
	c := p.converter
	if c.pandas == nil {
		c.pandas = parsePandas(c.target.Schema)
	}
	pandas := parsePandas(p.input.Schema)
	for i, to := range c.output.Fields {
		if p.sources[i] < 0 {
			continue
		}
		c.pandas.adoptColumn(pandas, p.input.Fields[p.sources[i]], to)
		if p.inputFeatures != nil && c.getFeatures().byName[to.Name] == nil {
			c.getFeatures().set(to.Name, p.inputFeatures.byName[to.Name])
		}
	}
}

// GetPlan returns the plan for batches of schema, which is reused until the schema changes.
func (c *Converter) GetPlan(schema *arrowipc.Schema) (*Plan, error) {
	if c.lastPlan != nil && c.lastPlan.input.Schema == schema {
		return c.lastPlan, nil
	}
	return c.Plan(New(schema))
}

// Convert emits the rows of b in the target's types, in batches of bounded size.
func (c *Converter) Convert(b *arrowipc.Batch, emit func(*arrowipc.Batch) error) error {
	p, err := c.GetPlan(b.Schema)
	if err != nil {
		return err
	}
	return p.ConvertInSlices(b, emit)
}

// EstimateSize returns about the bytes that b takes once converted.
func (p *Plan) EstimateSize(b *arrowipc.Batch) int64 {
	fixedSize := min(float64(b.Rows)*getFixedSize(p.converter.output.Fields...), arrowipc.DefaultMaxDecoded)
	return max(int64(fixedSize), b.Size()+b.PlainSize())
}

// ConvertInSlices is Convert for rows of any number. It emits once unless p.Rewrites.
func (p *Plan) ConvertInSlices(b *arrowipc.Batch, emit func(*arrowipc.Batch) error) error {
	if p.Rewrites && b.Rows > 1 && p.EstimateSize(b) > maxConvertedBytes {
		if err := p.ConvertInSlices(b.Slice(0, b.Rows/2), emit); err != nil {
			return err
		}
		return p.ConvertInSlices(b.Slice(b.Rows/2, b.Rows), emit)
	}
	b, err := p.Convert(b)
	if err != nil {
		return err
	}
	return emit(b)
}

// Convert returns b in the target's types. The result views the buffers of b that need no change.
func (p *Plan) Convert(b *arrowipc.Batch) (_ *arrowipc.Batch, err error) {
	output := p.converter.output
	result := &arrowipc.Batch{Schema: output, Rows: b.Rows, Columns: make([]*arrowipc.Array, len(output.Fields))}
	for i, f := range output.Fields {
		if source := p.sources[i]; source >= 0 {
			result.Columns[i], err = p.steps[i].apply(b.Columns[source], nil)
		} else {
			result.Columns[i], err = NewNulls(f, b.Rows)
		}
		if err != nil {
			return nil, newColumnError(f.Name, err)
		}
	}
	if len(p.converter.categories) == 0 {
		return result, nil
	}
	return p.converter.recoder.Recode(result)
}

// ConvertStorage converts between an Arrow type and the type that a file format stores
// it as. Annotations play no part.
func ConvertStorage(a *arrowipc.Array, to *arrowipc.Field) (*arrowipc.Array, error) {
	p := &Plan{converter: &Converter{}, reinterprets: true}
	convert, err := p.planField(a.Field, to, location{})
	if err == nil {
		a, err = convert.apply(a, nil)
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("the data %w", err)
	}
	return a, nil
}

// fieldError is the error of a field below a column. The text of a step's error is a
// predicate, whose subject is added here.
type fieldError struct {
	path string
	error
}

func newFieldError(name string, err error) error {
	if inner, ok := err.(fieldError); ok { //nolint:errorlint // never wrapped
		return fieldError{name + "." + inner.path, inner.error}
	}
	return fieldError{name, err}
}

func newColumnError(name string, err error) error {
	subject := fmt.Sprintf("column %.64q", name)
	if inner, ok := err.(fieldError); ok { //nolint:errorlint // never wrapped
		subject = fmt.Sprintf("field %.200q of %s", inner.path, subject)
	}
	return fault.Invalid.Errorf("%s %w", subject, err)
}
