package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
)

// An input is the files to read, and the flags that settle what they leave open.
type input struct {
	opts              formats.ReadOptions
	format, delimiter string
	skip, types       []string

	source   *formats.Input
	progress *progress
}

func (in *input) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	choiceFlag(cmd, &in.format, "format", "the file's format", formats.Names...)
	f.StringVar(&in.delimiter, "delimiter", "", "the `character` between fields, or tab, or space for any run of blanks")
	choiceFlag(cmd, &in.opts.Quote, "quote", "whether double quotes enclose fields, or are ordinary text", "double", "none")
	choiceFlag(cmd, &in.opts.Header, "header", "whether the first row names the columns", "yes", "no")
	choiceFlag(cmd, &in.opts.Decimal, "decimal", "the decimal mark", "point", "comma")
	choiceFlag(cmd, &in.opts.Dates, "dates", "how to read 01/02/2024", "dmy", "mdy")
	f.StringSliceVar(&in.skip, "skip", nil, "`lines` to leave out, such as 1-3,17; none keeps even titles and totals")
	f.StringArrayVar(&in.opts.Nulls, "null", nil, "a `value` that means missing (repeatable)")
	f.StringArrayVar(&in.types, "type", nil, "`column=type` for text files, such as zip=text or x=float32 (repeatable)")
}

func (in *input) parseFlags() error {
	in.opts.Format = formats.Format(in.format)
	switch d := in.delimiter; {
	case d == "tab" || d == `\t`:
		in.opts.Delimiter = '\t'
	case d == "space":
		in.opts.Delimiter = ' '
	case len(d) == 1 && !strings.ContainsAny(d, "\"\r\n"):
		in.opts.Delimiter = d[0]
	case d != "":
		return usagef("--delimiter %q: give one ASCII character, tab or space", d)
	}
	for _, s := range in.skip {
		if s == "none" {
			in.opts.Skip = append([]formats.LineRange{}, in.opts.Skip...)
			continue
		}
		from, to, isRange := strings.Cut(s, "-")
		if !isRange {
			to = from
		}
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		if first < 1 || last < first {
			return usagef("--skip %q: give line numbers from 1, such as 1-3,17, or none", s)
		}
		in.opts.Skip = append(in.opts.Skip, formats.LineRange{First: first, Last: last})
	}
	in.opts.Types = map[string]arrow.DataType{}
	for _, s := range in.types {
		i := strings.LastIndex(s, "=")
		t := formats.Types[strings.ToLower(s[i+1:])]
		if i < 0 || t == nil {
			return usagef("--type %q: give COLUMN=TYPE, where TYPE is one of %s", s, strings.Join(slices.Sorted(maps.Keys(formats.Types)), ", "))
		}
		in.opts.Types[s[:i]] = t
	}
	return nil
}

// open opens files, folders or globs, or standard input for "-". The caller must
// call close.
func (in *input) open(cmd *cobra.Command, paths []string) (err error) {
	if err := in.parseFlags(); err != nil {
		return err
	}
	in.progress = newProgress(cmd, "reading", "")
	in.opts.Progress = in.progress.set
	in.opts.Note = func(s string) { note(cmd, "%s", s) }
	in.source, err = formats.OpenInput(cmd.Context(), paths, cmd.InOrStdin(), in.opts)
	return err
}

func (in *input) close() {
	if in.source != nil {
		in.source.Close()
		in.progress.clear()
	}
}

// blame puts the input's name before an error about it.
func (in *input) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", in.source, err)
}

// fileArguments returns the paths after NAME, or "-" if data is being piped in.
func fileArguments(cmd *cobra.Command, args []string) ([]string, error) {
	switch {
	case len(args) > 1:
		return args[1:], nil
	case terminalWidth(cmd.InOrStdin()) > 0:
		return nil, usagef("give a FILE after the NAME, or pipe one in")
	}
	return []string{"-"}, nil
}
