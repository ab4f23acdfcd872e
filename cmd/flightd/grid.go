package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/rivo/uniseg"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
)

// A grid is a small table for people to read.
type grid struct {
	header  [][]string // the rows above the rule
	rows    [][]string
	right   []bool // by column
	maxCell int    // 0 never cuts a value short
}

// newGrid starts a grid. A heading that ends in > is aligned right.
func newGrid(headings ...string) *grid {
	g := &grid{header: [][]string{nil}}
	for _, h := range headings {
		name, right := strings.CutSuffix(h, ">")
		g.header[0], g.right = append(g.header[0], name), append(g.right, right)
	}
	return g
}

func (g *grid) add(cells ...string) { g.rows = append(g.rows, cells) }

// recordGrid starts a grid with the names and types of a schema.
func recordGrid(schema *arrow.Schema) *grid {
	g := &grid{header: [][]string{formats.ColumnNames(schema), nil}, maxCell: 60}
	for _, f := range schema.Fields() {
		id := f.Type.ID()
		g.header[1] = append(g.header[1], typeName(f.Type))
		g.right = append(g.right, arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id))
	}
	return g
}

func (g *grid) addRecord(rec arrow.Record) {
	for row := range int(rec.NumRows()) {
		cells := make([]string, rec.NumCols())
		for i, column := range rec.Columns() {
			var null bool
			if cells[i], null = formats.Display(column, row, 8*g.maxCell); null {
				cells[i] = "NULL"
			}
		}
		g.add(cells...)
	}
}

// typeName spells a type without Arrow Go's names and flags of list items.
func typeName(t arrow.DataType) string {
	switch t := t.(type) {
	case *arrow.MapType:
		return fmt.Sprintf("map<%s, %s>", typeName(t.KeyType()), typeName(t.ItemType()))
	case *arrow.FixedSizeListType:
		return fmt.Sprintf("list<%s>[%d]", typeName(t.Elem()), t.Len())
	case arrow.ListLikeType:
		return fmt.Sprintf("%s<%s>", t.Name(), typeName(t.Elem()))
	case *arrow.DictionaryType:
		return fmt.Sprintf("dictionary<%s>", typeName(t.ValueType))
	case *arrow.StructType:
		var fields []string
		for _, f := range t.Fields() {
			fields = append(fields, f.Name+": "+typeName(f.Type))
		}
		return "struct<" + strings.Join(fields, ", ") + ">"
	case arrow.BinaryDataType:
		return strings.Replace(t.String(), "utf8", "string", 1)
	}
	return t.String()
}

const gutter = "  "

// layout returns the width of each column that fits on a screen, where 0 is
// endless. Text is narrowed first; numbers are never cut.
func (g *grid) layout(screen int) []int {
	widths := make([]int, len(g.right))
	total := -len(gutter)
	for i := range widths {
		for _, row := range slices.Concat(g.header, g.rows) {
			widths[i] = max(widths[i], uniseg.StringWidth(printable(row[i])))
		}
		if g.maxCell > 0 && !g.right[i] {
			widths[i] = min(widths[i], g.maxCell)
		}
		total += widths[i] + len(gutter)
	}
	for g.maxCell > 0 && screen > 0 && total > screen && len(widths) > 0 {
		widest := -1
		for i, width := range widths {
			if !g.right[i] && width > 16 && (widest < 0 || width > widths[widest]) {
				widest = i
			}
		}
		switch last := len(widths) - 1; {
		case widest >= 0:
			widths[widest]--
			total--
		case last == 0:
			return widths
		default:
			return (&grid{g.header, g.rows, g.right[:last], g.maxCell}).layout(screen)
		}
	}
	return widths
}

// render lays the grid out for w, which may be a terminal.
func (g *grid) render(w io.Writer) string {
	widths := g.layout(terminalWidth(w))
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("─", width)
	}
	var out strings.Builder
	for _, row := range slices.Concat(g.header, [][]string{rule}, g.rows) {
		cells := make([]string, len(widths))
		for i, width := range widths {
			cells[i] = fit(printable(row[i]), width, g.right[i])
		}
		out.WriteString(strings.TrimRight(strings.Join(cells, gutter), " ") + "\n")
	}
	if hidden := len(g.right) - len(widths); hidden > 0 {
		fmt.Fprintf(&out, "(%s too wide for this screen; see --columns or --json)\n", counted(int64(hidden), "more column"))
	}
	return out.String()
}

// fit pads or shortens s to a width on the screen.
func fit(s string, width int, right bool) string {
	used := uniseg.StringWidth(s)
	if used > width {
		end := 0
		used = 1
		for g := uniseg.NewGraphemes(s); g.Next() && used+g.Width() <= width; {
			end, used = end+len(g.Str()), used+g.Width()
		}
		s = s[:end] + "…"
	}
	if right {
		return strings.Repeat(" ", width-used) + s
	}
	return s + strings.Repeat(" ", width-used)
}
