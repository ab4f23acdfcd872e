// Package contract defines what a table's columns mean, and decides what a write may
// put in them.
//
// A [Schema] is an Arrow schema with a stable id for each column and the categories of
// its ordered dictionaries. Its methods add, drop and rename columns, and keep the
// metadata of pandas and Hugging Face attached to the right ones.
//
// A [Converter] applies one rule to every write. It accepts a column that has the
// table's type, converts one whose values all fit that type exactly, and otherwise
// returns a fault.Invalid error that names the column. Class ids are remapped by
// their names, and new class names and categories extend the schema.
//
// A [Recoder] gives every batch that is read the table's current categories, so that
// extending them rewrites no file.
package contract
