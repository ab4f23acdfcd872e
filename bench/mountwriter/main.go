// Command mountwriter copies the list<float32> column of the Arrow stream on its
// input into a varlen array.
//
//	mountwriter DIR
package main

import (
	"bufio"
	"errors"
	"log"
	"os"

	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"

	"github.com/flightd/flightd/varlen"
)

func main() {
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(path string) error {
	a, err := varlen.Open[float32](path, varlen.Options{})
	if err != nil {
		return err
	}
	r, err := ipc.NewReader(bufio.NewReader(os.Stdin))
	if err != nil {
		return err
	}
	for r.Next() {
		lists := r.Record().Column(0).(*array.List)
		values := lists.ListValues().(*array.Float32).Float32Values()
		for i := range lists.Len() {
			start, end := lists.ValueOffsets(i)
			if err := a.Append(values[start:end]); err != nil {
				return err
			}
		}
	}
	return errors.Join(r.Err(), a.Commit(), a.Close())
}
