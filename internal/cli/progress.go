package cli

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/tenure/tenure/internal/base/show"
)

// terminal returns standard error if someone is watching it and the output, and otherwise nil.
func terminal() io.Writer {
	if term.IsTerminal(int(os.Stderr.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		return os.Stderr
	}
	return nil
}

// newBar returns a bar that draws nothing if to is nil. A total of -1 is unknown.
func newBar(to io.Writer, total int) *progressbar.ProgressBar {
	if to == nil {
		to = io.Discard
	}
	options := []progressbar.Option{
		progressbar.OptionSetWriter(to),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0), // it turns as it is drawn, with no goroutine of its own
	}
	if total >= 0 {
		options = append(options, progressbar.OptionShowCount(), progressbar.OptionThrottle(50*time.Millisecond))
	}
	return progressbar.NewOptions(total, options...)
}

// A statusLine says on a terminal how far a long command is. It draws nothing until it is first told to.
type statusLine struct {
	to  io.Writer // or nil
	bar *progressbar.ProgressBar
}

func newStatusLine(to io.Writer) *statusLine { return &statusLine{to: to} }

func (l *statusLine) show(text string) {
	if l.bar == nil {
		l.bar = newBar(l.to, -1)
	}
	l.bar.Describe(show.Printable(text))
	_ = l.bar.Add(1) // the terminal has gone
}

func (l *statusLine) clear() {
	if l.bar != nil {
		_ = l.bar.Clear()
	}
	l.bar = nil
}
