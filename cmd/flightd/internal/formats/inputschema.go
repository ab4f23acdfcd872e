package formats

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/flightd/flightd/internal/fault"
)

// maxNotes keeps a thousand shards from saying nearly the same.
const maxNotes = 20

// Table finds a schema for all shards, for which it reads text once. The records
// can be ranged over once.
func (in *Input) Table() (*arrow.Schema, iter.Seq2[arrow.Record, error], error) {
	surveys, failed := errgroup.WithContext(in.ctx)
	surveys.SetLimit(runtime.GOMAXPROCS(0))
	errs := make([]error, len(in.shards))
	for i := 0; i < len(errs) && failed.Err() == nil; i++ {
		surveys.Go(func() error {
			if err := in.survey(in.shards[i]); !errors.Is(err, errEmpty) { // as Spark's compressed parts may be
				errs[i] = blame(in.shards[i].path, err)
			}
			return errs[i]
		})
	}
	_ = surveys.Wait() // the error to give is that of the first bad shard
	in.tellNotes()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return nil, nil, errs[i]
	}
	if err := in.ctx.Err(); err != nil {
		return nil, nil, err
	}
	kept := slices.DeleteFunc(slices.Clone(in.shards), func(s *shard) bool { return s.schema == nil })
	if len(kept) == 0 {
		return nil, nil, blame(in.shards[0].path, errEmpty)
	}
	in.shards = kept
	fields, err := in.unifyShards()
	if err == nil {
		fields, err = in.addPartitions(fields)
	}
	if err != nil {
		return nil, nil, err
	}
	fields = in.addMissingColumns(fields)
	if in.schema, err = mergeAnnotations(arrow.NewSchema(fields, new(in.shards[0].schema.Metadata())), in.shards); err != nil {
		return nil, nil, err
	}
	return in.schema, in.records, nil
}

func (in *Input) survey(s *shard) error {
	source, release, err := in.open(s, in.optionsFor(s))
	if err != nil {
		return err
	}
	defer release()
	isPlainFile := source.file != nil && source.compression == plain
	r, err := source.Table()
	if err != nil {
		return err
	}
	if isPlainFile {
		s.directFormat = getDirectFormat(r)
	}
	if s == in.shards[0] {
		s.writerSchema = source.writerSchema
	}
	if s.schema, s.read = r.Schema(), (*Source).Table; in.only != nil {
		s.read = func(*Source) (TableReader, error) { return r, nil }
		return nil
	}
	// Only what the first pass over text learned is kept, and none of its buffers.
	switch r := r.(type) {
	case *jsonReader:
		s.syntax, s.read = jsonText, r.root.read
	case *delimitedReader:
		fields := s.schema.Fields()
		for i, t := range r.targets {
			if r.profiles[t.source].values == 0 && isText(t.Type) && in.opts.findRequestedType(t.Name) == nil {
				fields[i].Type = arrow.Null
			}
		}
		kept := &delimitedReader{dialect: r.dialect, profiles: r.profiles, bare: r.bare}
		s.schema, s.syntax = arrow.NewSchema(fields, nil), delimitedText
		s.read = func(again *Source) (TableReader, error) { return kept, kept.pass(again, kept.plan) }
	}
	return nil
}

func (in *Input) tellNotes() {
	told := map[string]bool{}
	for _, s := range in.shards {
		for _, text := range s.notes {
			if !told[text] && (len(told) < maxNotes || s == in.shards[0]) {
				told[text] = true
				in.opts.notef("%s: %s", label(s.path), text)
			}
		}
	}
}

func (in *Input) unifyShards() (fields []arrow.Field, err error) {
	first := in.shards[0]
	fields, syntax := first.schema.Fields(), first.syntax
	for _, s := range in.shards {
		syntax = min(syntax, s.syntax)
	}
	sorted := func(s *shard) []string { return slices.Sorted(slices.Values(ColumnNames(s.schema))) }
	for _, s := range in.shards[1:] {
		// Other names in delimited text are more likely a row taken for a header.
		if s.syntax == delimitedText && !slices.Equal(sorted(first), sorted(s)) {
			return nil, fault.Invalid.Errorf("%s has the columns %.200q, but %s has %.200q; if the files have no header, pass %s",
				first.path, strings.Join(ColumnNames(first.schema), ", "), s.path, strings.Join(ColumnNames(s.schema), ", "), in.opts.formatOption("header", "no"))
		}
		if fields, err = syntax.unifyFields(fields, s.schema.Fields()); err != nil {
			return nil, in.explain(err, s, syntax)
		}
	}
	for i, f := range fields {
		lacking := slices.IndexFunc(in.shards, func(s *shard) bool { return !s.schema.HasField(f.Name) })
		if lacking >= 0 && syntax == typed {
			in.opts.notef("column %q is null where shards lack it, as %s does", f.Name, in.shards[lacking].path)
		}
		if syntax != delimitedText {
			continue
		}
		if f.Type.ID() == arrow.NULL {
			fields[i].Type = arrow.BinaryTypes.String
		} else if isText(f.Type) && slices.ContainsFunc(in.shards, func(s *shard) bool { t := typeIn(s.schema, f.Name); return !isText(t) && t != arrow.Null }) {
			in.opts.notef("column %q is text, because no other type holds its values in every shard", f.Name)
		}
	}
	return fields, nil
}

// explain names an earlier shard with which s clashes.
func (in *Input) explain(err error, s *shard, syntax syntax) error {
	for _, other := range in.shards[:slices.Index(in.shards, s)] {
		_, own := syntax.unifyFields(other.schema.Fields(), s.schema.Fields())
		if c, ok := errors.AsType[*clash](own); ok {
			fix := "write one of them again"
			if syntax == jsonText {
				fix = "correct one, or pass " + in.opts.formatType(c.column, "text")
			}
			return fault.Invalid.Errorf("column %q is %s in %s, but %s in %s; %s", c.column, c.a, other.path, c.b, s.path, fix)
		}
	}
	return blame(s.path, fmt.Errorf("%w, before this file and in it", err))
}

// addPartitions appends the partition columns that the files do not hold.
func (in *Input) addPartitions(fields []arrow.Field) ([]arrow.Field, error) {
	for i, key := range in.keys {
		f := arrow.Field{Name: key, Type: in.opts.findRequestedType(key), Nullable: true}
		if f.Type == nil {
			f.Type = partitionType(in.shards, i)
		}
		f.Type = removeDictionaries(f.Type)
		if findField(fields, 0, key) < 0 {
			fields = append(fields, f)
		}
	}
	names := ColumnNames(arrow.NewSchema(fields, nil))
	for _, name := range slices.Sorted(maps.Keys(in.opts.Types)) {
		if FindColumn(names, name) < 0 && in.shards[0].syntax != typed {
			return nil, fault.Invalid.Errorf("%s names the column %q, but the files have %.300q", in.opts.formatTypeName(), name, strings.Join(names, ", "))
		}
	}
	return fields, nil
}

// addMissingColumns applies the option FillMissingColumns, unless the files have a column that is not in the table.
func (in *Input) addMissingColumns(fields []arrow.Field) []arrow.Field {
	table := in.opts.Like
	if table == nil || !in.opts.FillMissingColumns || slices.ContainsFunc(fields, func(f arrow.Field) bool { return !table.HasField(f.Name) }) {
		return fields
	}
	for i, f := range table.Fields() {
		if f.Nullable && findField(fields, i, f.Name) < 0 {
			in.opts.notef("column %q is null, because it is not in %s", f.Name, in)
			fields = append(fields, f)
		}
	}
	return fields
}
