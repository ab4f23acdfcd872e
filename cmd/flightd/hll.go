package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
	"github.com/flightd/flightd/flight/client"
)

func init() { register(newHLL) }

func newHLL() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "hll",
		Short:   "Count distinct items by key",
		GroupID: groupJobs,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newHLLAdd(), newHLLGet(), newHLLTop(), newHLLPrune())
	return cmd
}

func newHLLAdd() *cobra.Command {
	var (
		conn      connection
		in        input
		out       output
		key, item string
		itemType  string
		lgK       int
	)
	cmd := &cobra.Command{
		Use:   "add NAME [PATH...]",
		Short: "Add a file's items to the sketches of their keys",
		Long: `Add each row's item to the HyperLogLog sketch of its key, creating NAME if it is
missing. PATH is any table or shards that put reads, or standard input. A key is
one or several columns of integers, text, dates or timestamps.

A set has one item type, by default that of the first add. Later items convert to
it, so 7, 7.0 and "7" are one item, or are refused if they do not convert exactly.

Rows count as they arrive. Adding an item again changes nothing, so a load that
failed can be run again.`,
		Example: "  flightd hll add pages visits.csv --key url,day --item user",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := fileArguments(cmd, args)
			if err != nil {
				return err
			}
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				start, sketches := time.Now(), c.Sketches(args[0])
				d, err := sketches.Describe(ctx)
				if err != nil && !errors.Is(err, client.ErrNotFound) {
					return err
				}
				if d.SketchFacts != nil && lgK != 0 && lgK != d.LgK {
					return fmt.Errorf("sketches %q have lg_k %d, which cannot change to %d", d.Name, d.LgK, lgK)
				}
				if d.SketchFacts != nil && itemType != "" && itemType != d.ItemType {
					return fmt.Errorf("--item-type %s is only for a new set, and sketches %q have item_type %s", itemType, d.Name, cmp.Or(d.ItemType, "unset"))
				}
				defer in.close()
				keys := keyFlag{key, d.SketchFacts}
				if err := keys.check(); err != nil {
					return err
				}
				schema, records, err := in.openRoles(cmd, paths, func(names []string) []role {
					return append(keys.roles(names), role{flag: "item", given: item, name: "item"})
				})
				if err != nil {
					return err
				}
				if d.SketchFacts == nil {
					o := client.SketchOptions{LgK: lgK, ItemType: itemType}
					o.KeyColumns, records = newKeyColumns(schema, records)
					if _, err := sketches.Create(ctx, o); err != nil && !errors.Is(err, client.ErrExists) {
						return err
					}
				}
				rows, err := sketches.Add(ctx, records)
				if err != nil && rows > 0 {
					note(cmd, "the first %s had been added", counted(rows, "row"))
				}
				if err != nil {
					return err
				}
				in.progress.clear()
				return out.print(cmd, map[string]any{"name": args[0], "rows": rows},
					fmt.Sprintf("added %s to sketches %q in %s\n", counted(rows, "row"), args[0], since(start)))
			})
		},
	}
	f := cmd.Flags()
	f.StringVar(&key, "key", "", "the `columns` of the key, such as url,day (default: those of NAME, key, or the first of two)")
	f.StringVar(&item, "item", "", "the `column` of items, or of lists of them (default: item, or the other of two)")
	choiceFlag(cmd, &itemType, "item-type", "the item type of a new set", "int64", "float64", "string", "binary", "date32", "timestamp")
	f.IntVar(&lgK, "lg-k", 0, "new sketches have 2^`n` registers, 4 to 21 (default 12, for an error of 1.6%)")
	in.addFlags(cmd)
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames(kindSketches, 0, 0)
	return cmd
}

// keyTypes are the types in which text gives the values of key columns.
var keyTypes = map[string]arrow.DataType{
	"string": arrow.BinaryTypes.String, "binary": arrow.BinaryTypes.String,
	"int64": arrow.PrimitiveTypes.Int64, "date32": arrow.FixedWidthTypes.Date32,
}

// keyFlag is what --key says of the key of a set, which is nil if it is new.
type keyFlag struct {
	text string
	set  *client.SketchFacts
}

func keyNames(set *client.SketchFacts) (names []string) {
	for _, c := range set.KeyColumns {
		names = append(names, c.Name)
	}
	return names
}

func (k keyFlag) check() error {
	if k.set != nil && len(k.set.KeyColumns) > 1 && k.text != "" && strings.Count(k.text, ",")+1 != len(k.set.KeyColumns) {
		return usagef("--key %q: give a column for each of %s", k.text, strings.Join(keyNames(k.set), ", "))
	}
	return nil
}

// roles returns one for each column of the key, given the names that a file has.
func (k keyFlag) roles(names []string) (roles []role) {
	given := []string{k.text}
	if formats.FindColumn(names, k.text) < 0 && (k.set == nil || len(k.set.KeyColumns) > 1) {
		given = strings.Split(strings.ReplaceAll(k.text, ", ", ","), ",")
	}
	if k.set == nil {
		for _, name := range given {
			roles = append(roles, role{flag: "key", given: name, holds: holdsKeys})
		}
		return roles
	}
	if k.set.KeyColumns == nil {
		return []role{{flag: "key", given: k.text, name: "key", holds: holdsIntegers, read: keyTypes["int64"]}}
	}
	// The set's own names may come in any order.
	own := keyNames(k.set)
	byName := len(given) != len(own) || !slices.ContainsFunc(own, func(name string) bool { return formats.FindColumn(given, name) < 0 })
	for i, c := range k.set.KeyColumns {
		r := role{flag: "key", given: c.Name, name: c.Name, holds: holdsKeys, read: keyTypes[c.Type]}
		if !byName {
			r.given = given[i]
		}
		roles = append(roles, r)
	}
	return roles
}

// newKeyColumns returns the key columns of a new set for some rows, whose last column
// is the items. One column of integers makes a set of int64 keys, and is renamed.
func newKeyColumns(schema *arrow.Schema, records iter.Seq2[arrow.Record, error]) (columns []client.KeyColumn, _ iter.Seq2[arrow.Record, error]) {
	fields := schema.Fields()
	for _, f := range fields[:len(fields)-1] {
		columns = append(columns, client.KeyColumn{Name: f.Name, Type: keyType(f.Type)})
	}
	if len(columns) > 1 || columns[0].Type != "int64" {
		return columns, records
	}
	fields[0].Name = "key"
	schema = arrow.NewSchema(fields, nil)
	return nil, func(yield func(arrow.Record, error) bool) {
		for rec, err := range records {
			if err == nil {
				rec = array.NewRecord(schema, rec.Columns(), -1)
			}
			if !yield(rec, err) {
				return
			}
		}
	}
}
