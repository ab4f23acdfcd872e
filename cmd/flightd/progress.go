package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// A progress shows a bar on standard error, if that is a terminal and the
// work has gone on long enough to notice.
type progress struct {
	w     io.Writer // nil shows nothing
	label string
	unit  string // empty for bytes
	start time.Time
	total int64
	bar   *progressbar.ProgressBar
}

func newProgress(cmd *cobra.Command, label, unit string) *progress {
	p := &progress{label: printable(label), unit: unit, start: time.Now()}
	if terminalWidth(cmd.ErrOrStderr()) > 0 {
		p.w = getRawWriter(cmd.ErrOrStderr())
	}
	return p
}

// set reports the work done so far. A total of -1 is unknown.
func (p *progress) set(done, total int64) {
	if p.w == nil || total == 0 || time.Since(p.start) < 300*time.Millisecond {
		return
	}
	if p.bar == nil || total != p.total {
		p.clear()
		options := []progressbar.Option{
			progressbar.OptionSetWriter(p.w), progressbar.OptionSetDescription(p.label),
			progressbar.OptionThrottle(100 * time.Millisecond), progressbar.OptionSetWidth(20),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish(),
		}
		if p.unit == "" {
			options = append(options, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
		} else {
			options = append(options, progressbar.OptionShowCount(), progressbar.OptionSetDescription(p.label+", "+p.unit))
		}
		p.bar, p.total = progressbar.NewOptions64(total, options...), total
	}
	_ = p.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
}

// clear takes the bar off the screen.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
