package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// An output prints a command's result for people, or with --json for programs.
type output struct{ json bool }

func (o *output) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
}

func (o output) print(cmd *cobra.Command, result any, text string) error {
	if o.json {
		return printJSON(cmd.OutOrStdout(), result)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

// printJSON writes v as one line of JSON.
func printJSON(w io.Writer, v any) error {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e.Encode(v)
}

// note tells the user something on standard error, away from the results.
func note(cmd *cobra.Command, format string, args ...any) {
	w := cmd.ErrOrStderr()
	if terminalWidth(w) > 0 {
		_, _ = fmt.Fprint(getRawWriter(w), "\r\x1b[K") // clears any progress bar
	}
	_, _ = fmt.Fprintf(w, "note: "+format+"\n", args...)
}

// terminalWidth returns the columns of the terminal that f is, or 0.
func terminalWidth(f any) int {
	if w, ok := f.(io.Writer); ok {
		f = getRawWriter(w)
	}
	file, ok := f.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// humanBytes spells a size as 1.5 MiB.
func humanBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1023.95; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// humanCount spells a count as 1,234,567.
func humanCount(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// counted spells "1 row" and "2,000 rows".
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanCount(n) + " " + noun
}

// humanShape spells a shape as 540 × 1081.
func humanShape(shape []int64) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", " × ")
}

// since spells the time since start to about three digits.
func since(start time.Time) string {
	d := time.Since(start)
	if d < time.Second {
		return fmt.Sprintf("%.3g ms", min(d.Seconds()*1000, 999))
	}
	return d.Round(10 * time.Millisecond).String()
}

// printable escapes whatever in stored text a terminal would act on.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if isTerminalControl(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}
