package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// A choice is a flag that takes one of a few words, in any letter case.
type choice struct {
	value *string
	words []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "word" }

func (c choice) Set(s string) error {
	if s = strings.ToLower(s); !slices.Contains(c.words, s) {
		return fmt.Errorf("choose one of %s", strings.Join(c.words, ", "))
	}
	*c.value = s
	return nil
}

// choiceFlag adds such a flag, with its words in the help and in completion.
func choiceFlag(cmd *cobra.Command, value *string, name, usage string, words ...string) {
	cmd.Flags().Var(choice{value, words}, name, usage+": "+strings.Join(words, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// indexFlag adds a flag that takes one number for each axis of an array.
func indexFlag(cmd *cobra.Command, index *[]int64, name, usage string) {
	cmd.Flags().Var(indexValue{index}, name, usage)
}

type indexValue struct{ index *[]int64 }

func (v indexValue) Type() string { return "n,n..." }
func (v indexValue) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(*v.index), "[]"), " ", ",")
}

func (v indexValue) Set(s string) error {
	*v.index = nil
	for field := range strings.SplitSeq(s, ",") {
		n, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
		if err != nil || n < 0 {
			return errors.New("give a whole number for each axis, such as 100,200")
		}
		*v.index = append(*v.index, n)
	}
	return nil
}
