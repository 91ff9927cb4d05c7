package packetlab_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
)

// endingVariable makes the test binary the subject of [TestNothingIsLeftBehind].
const endingVariable = "PACKETLAB_ENDING"

// TestNothingIsLeftBehind runs a lab in another process, to which a namespace
// and a folder of this test's are the machine's network and its /tmp.
func TestNothingIsLeftBehind(t *testing.T) {
	if ending := os.Getenv(endingVariable); ending != "" {
		runSubject(t, ending)
		return
	}
	for _, ending := range []string{"passes", "fails", "is killed"} {
		t.Run("when the test "+ending, func(t *testing.T) {
			machine, tmp := lab.NewNamespace(t), lab.SocketDir(t)
			network := func() string {
				return machine.IP(t, "address") + machine.IP(t, "route show table all") + machine.IP(t, "rule")
			}
			untouched := network()

			s := startSubject(t, machine, tmp, ending)
			s.await(t, "running")
			assert.Equal(t, untouched, network())
			assert.Equal(t, read(t, "/proc/self/mountinfo"), read(t, s.proc("mountinfo")))
			require.NotEmpty(t, linksTo(t, "/proc/*/cwd", tmp), "the daemons")
			require.NotEmpty(t, glob(t, tmp+"/*"), "their files")

			// The kernel removes a veth when the namespace at its other end is gone.
			namespaces := linksTo(t, s.proc("fd/*"), "net:")
			require.Len(t, namespaces, 3, "the leaf, the chassis and a VM")
			for i, namespace := range namespaces {
				machine.IP(t, "link add witness%d type veth peer name witness netns %s", i, namespace)
			}
			require.NotEqual(t, untouched, network())

			if ending == "is killed" {
				require.NoError(t, s.Process.Kill()) // only its files can stay
			} else {
				// The process lives on, so its end cannot make up for the lab's.
				fmt.Fprintln(s.input)
				s.await(t, "the test "+ending)
				assert.Empty(t, glob(t, tmp+"/*"))
			}
			for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
				if network() == untouched && linksTo(t, "/proc/*/cwd", tmp) == nil {
					break
				}
			}
			assert.Equal(t, untouched, network())
			assert.Empty(t, linksTo(t, "/proc/*/cwd", tmp))
		})
	}
}

// runSubject says how far it is, and each time waits for a line of input.
func runSubject(t *testing.T, ending string) {
	input := bufio.NewScanner(os.Stdin)
	pause := func(state string) {
		fmt.Println(state)
		input.Scan()
	}
	passed := t.Run("lab", func(t *testing.T) {
		packetlab.Start(t, leak.Hosts).Boot(t, "web1", web1, webRouter)
		pause("running")
		require.NotEqual(t, "fails", ending)
	})
	if passed {
		pause("the test passes")
	} else {
		pause("the test fails")
	}
}

type subject struct {
	*exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

func startSubject(t *testing.T, machine *lab.Namespace, tmp, ending string) subject {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.run=^TestNothingIsLeftBehind$", "-test.v")
	cmd.Env = append(os.Environ(), endingVariable+"="+ending, "TMPDIR="+tmp)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, machine.Do(cmd.Start))
	t.Cleanup(func() { _ = cmd.Wait() }) // killed with the test's context
	return subject{cmd, input, bufio.NewScanner(output)}
}

func (s subject) await(t *testing.T, state string) {
	t.Helper()
	var lines []string
	for s.output.Scan() {
		line := s.output.Text()
		if line == state {
			return
		}
		if line == "the test passes" && state == "running" { // with $CI set, it would have failed
			t.Skipf("the lab was skipped:\n%s", strings.Join(lines, "\n"))
		}
		lines = append(lines, line)
		if strings.HasPrefix(line, "the test ") {
			break
		}
	}
	t.Fatalf("the subject never said %q:\n%s", state, strings.Join(lines, "\n"))
}

func (s subject) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", s.Process.Pid, name) }

// linksTo returns those links that match pattern, and whose target starts with prefix.
func linksTo(t *testing.T, pattern, prefix string) (links []string) {
	t.Helper()
	for _, link := range glob(t, pattern) {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, prefix) {
			links = append(links, link)
		}
	}
	return links
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
