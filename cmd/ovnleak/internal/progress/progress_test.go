package progress

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// screen shows text as a terminal does: a carriage return goes back to overwrite the line.
type screen struct{ strings.Builder }

func (s *screen) text() string {
	lines := strings.Split(s.String(), "\n")
	for i, line := range lines {
		shown := ""
		for part := range strings.SplitSeq(line, "\r") {
			shown = part + shown[min(len(part), len(shown)):]
		}
		lines[i] = strings.TrimRight(shown, " ")
	}
	return strings.Join(lines, "\n")
}

// onScreen runs a test on a fake clock. after lets time pass, and returns the screen.
func onScreen(t *testing.T, width int, test func(l *Line, s *screen, after func(time.Duration) string)) {
	synctest.Test(t, func(*testing.T) {
		s := &screen{}
		l := &Line{terminal: s, width: func() int { return width }}
		defer l.Stop()
		test(l, s, func(d time.Duration) (text string) {
			time.Sleep(d)
			synctest.Wait()
			l.locked(func() { text = s.text() })
			return text
		})
	})
}

func TestQuickWorkShowsNothing(t *testing.T) {
	onScreen(t, 80, func(l *Line, s *screen, after func(time.Duration) string) {
		l.Start("connecting")
		after(delay - time.Millisecond)
		l.Stop()
		after(time.Minute)
		assert.Empty(t, s.String())
	})
}

func TestTheLineGivesWayToMessagesAndEndsWithTheResult(t *testing.T) {
	onScreen(t, 80, func(l *Line, s *screen, after func(time.Duration) string) {
		l.Start("reading the database")
		assert.Equal(t, "ovnleak: reading the database (2s)", after(delay))
		l.Stage("writing")
		assert.Equal(t, "ovnleak: writing (3s)", after(time.Second))
		fmt.Fprintln(l.Messages(s), "note")
		assert.Equal(t, "note\novnleak: writing (4s)", after(time.Second))
		fmt.Fprint(l.Results(s), "ok")
		assert.Equal(t, "note\nok", after(time.Minute))
	})
}

func TestTheLineNeverWraps(t *testing.T) {
	onScreen(t, 13, func(l *Line, _ *screen, after func(time.Duration) string) {
		l.Start("connecting")
		assert.Equal(t, "ovnleak: con", after(delay))
		l.Stop()
		assert.Empty(t, after(time.Minute))
	})
}

func TestAPipeGetsNoProgress(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	l := New(w)
	require.Nil(t, l)
	l.Start("connecting")
	l.Stop()
	assert.Same(t, w, l.Results(w))
}
