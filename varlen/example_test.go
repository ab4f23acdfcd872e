package varlen_test

import (
	"fmt"
	"log"
	"os"

	"github.com/flightd/flightd/varlen"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "tokens")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	tokens, err := varlen.Open[int32](dir, varlen.Options{})
	check(err)
	check(tokens.Append([]int32{101, 7592, 102}))
	check(tokens.AppendRows([]int32{101, 102, 101, 2088, 102}, []int64{2, 0, 3}))
	check(tokens.Commit())
	check(tokens.Close())

	tokens, err = varlen.Open[int32](dir, varlen.Options{ReadOnly: true})
	check(err)
	defer func() { check(tokens.Close()) }()
	row, err := tokens.Row(3)
	check(err)
	fmt.Println(tokens.Rows(), row)

	list, err := tokens.Arrow(1, 4)
	check(err)
	defer list.Release()
	fmt.Println(list)
	// Output:
	// 4 [101 2088 102]
	// [[101 102] [] [101 2088 102]]
}
