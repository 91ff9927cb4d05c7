package main

import (
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	newRoot := func() *cobra.Command { return newRootCommand(&app{stdout: io.Discard, stderr: io.Discard}) }
	walk(newRoot(), func(cmd *cobra.Command) {
		if strings.HasPrefix(cmd.CommandPath(), "ovnleak completion ") {
			return // cobra writes their help
		}
		assert.Contains(t, cmd.Example, cmd.CommandPath())
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", "")) {
			line, _, _ = strings.Cut(strings.NewReplacer(">", "|", "&", "|", "#", "|").Replace(line), "|")
			words := strings.Fields(line)
			if len(words) == 0 || words[0] != "ovnleak" {
				continue
			}
			sub, rest, err := newRoot().Find(words[1:])
			require.NoError(t, err, line)
			require.NoError(t, sub.ParseFlags(rest), line)
			assert.False(t, sub.HasSubCommands(), line)
			assert.NoError(t, sub.ValidateArgs(sub.Flags().Args()), line)
			assert.NoError(t, sub.ValidateFlagGroups(), line)
		}
	})
}

func TestTimeoutFlag(t *testing.T) {
	for text, want := range map[string]time.Duration{"30": 30 * time.Second, "30s": 30 * time.Second, "0.5": time.Second / 2, "1m30s": 90 * time.Second, "0": 0} {
		var s seconds
		require.NoError(t, s.Set(text))
		assert.Equal(t, want, time.Duration(s), text)
	}
	for _, text := range []string{"", "-1", "-1s", "soon", "NaN", "99999999999"} {
		assert.Error(t, new(seconds).Set(text), text)
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	socket := filepath.Join(lab.SocketDir(t), "silent.sock")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	defer listener.Close()

	var stdout, stderr strings.Builder
	code := run(t.Context(), []string{"subnet", "list", "--nb", "unix:" + socket, "--timeout", "50ms"}, nil, &stdout, &stderr)
	assert.Equal(t, exitFailed, code)
	assert.Contains(t, stderr.String(), "gave up after 50ms (--timeout)")
	assert.Empty(t, stdout.String())
}

func TestShellQuote(t *testing.T) {
	words := []string{"plain=1.2/3", "", "a b", "it's", `"\`, "$(a)`b`", "*", "~", "=a", "a;b", "!1", "é", "a\nb'", "\x1b[2J", "\u202e1", "\xff"}
	line := `printf '%s\0'`
	for _, word := range words {
		line += " " + shellQuote(word)
	}
	assert.Equal(t, safe(line), line)
	out, err := exec.Command(lab.Tool(t, "bash"), "-c", line).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "\x00")+"\x00", string(out))
}
