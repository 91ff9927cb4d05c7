// Package progress tells a person at a terminal what a slow command is doing.
//
// It keeps one line at the bottom of the terminal, such as
//
//	ovnleak: reading the database (7s)
//
// and erases that line before anything else is printed. It uses only carriage returns
// and spaces, so it suits any terminal.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	delay   = 2 * time.Second // work that is quicker shows nothing
	refresh = 250 * time.Millisecond
)

// Line is the line of progress. It is safe for concurrent use. A nil Line shows nothing.
type Line struct {
	terminal io.Writer
	width    func() int

	mu      sync.Mutex
	stage   string
	started time.Time
	timer   *time.Timer // nil unless the line is running
	shown   string      // what the terminal has now
}

// New returns a line on w, or nil if w is not a terminal.
func New(w io.Writer) *Line {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return nil
	}
	return &Line{terminal: w, width: func() int {
		if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
			return width
		}
		return 80
	}}
}

// Start starts the clock, in a first stage such as "connecting".
func (l *Line) Start(stage string) {
	l.locked(func() {
		l.stop()
		l.stage, l.started, l.timer = stage, time.Now(), time.AfterFunc(delay, l.draw)
	})
}

// Stage says what the command is doing now, in a few words of ASCII.
func (l *Line) Stage(stage string) { l.locked(func() { l.stage = stage }) }

// Stop erases the line, and shows no more.
func (l *Line) Stop() { l.locked(l.stop) }

// Messages wraps standard error. Each write, which must end a line of text, goes above
// the line of progress.
func (l *Line) Messages(w io.Writer) io.Writer { return l.wrap(w, l.erase) }

// Results wraps standard output. The first write stops the line for good, because the
// program at the other end of a pipe, such as a pager, may now be using the terminal.
func (l *Line) Results(w io.Writer) io.Writer { return l.wrap(w, l.stop) }

func (l *Line) wrap(w io.Writer, makeRoom func()) io.Writer {
	if l == nil {
		return w
	}
	return writerFunc(func(p []byte) (n int, err error) {
		l.locked(func() {
			makeRoom()
			n, err = w.Write(p)
		})
		return n, err
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (l *Line) locked(f func()) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		f()
	}
}

func (l *Line) draw() {
	l.locked(func() {
		if l.timer == nil {
			return
		}
		text := fmt.Sprintf("ovnleak: %s (%v)", l.stage, time.Since(l.started).Truncate(time.Second))
		text = text[:min(len(text), l.width()-1)] // A carriage return cannot undo a wrap.
		if text != l.shown {
			fmt.Fprintf(l.terminal, "\r%-*s", len(l.shown), text)
			l.shown = text
		}
		l.timer.Reset(refresh)
	})
}

func (l *Line) erase() {
	if l.shown != "" {
		fmt.Fprintf(l.terminal, "\r%s\r", strings.Repeat(" ", len(l.shown)))
		l.shown = ""
	}
}

func (l *Line) stop() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.erase()
}
