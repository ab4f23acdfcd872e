package arrowipc

import (
	"bytes"
	"testing"
)

func TestTrimKeepsEveryRowAndItsInput(t *testing.T) {
	eachSeed(t, 600, func(t *testing.T, g *generator) {
		batches := g.batches()
		sent := encodeAll(NewEncoder(batches[0].Schema, Uncompressed), batches...)
		trim := func(batches []*Batch) (trimmed []*Batch) {
			var trimmer Trimmer
			for _, b := range batches {
				must(0, trimmer.Note(b))
			}
			for _, b := range batches {
				trimmed = append(trimmed, must(trimmer.Trim(b)))
			}
			return trimmed
		}
		stored := resend(trim(resend(batches...))...)
		assertRows(t, stored, rowsOf(batches...))
		assertRows(t, resend(trim(batches)...), rowsOf(batches...))
		if !bytes.Equal(sent, encodeAll(NewEncoder(batches[0].Schema, Uncompressed), batches...)) {
			t.Error("the input was changed")
		}
	})
}

func TestRecodeKeepsEveryRow(t *testing.T) {
	eachSeed(t, 600, func(t *testing.T, g *generator) {
		batches := g.batches()
		b, other := batches[1], batches[g.IntN(len(batches))]
		recoded := &Batch{Schema: b.Schema, Rows: b.Rows}
		for i, a := range b.Columns {
			recoded.Columns = append(recoded.Columns, new(Recoder).Recode(a, other.Columns[i].Dictionary))
		}
		assertRows(t, resend(recoded), rowsOf(b))
	})
}
