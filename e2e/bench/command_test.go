package bench

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// build builds the command as a user would. GOFLAGS may ask for the race detector,
// which multiplies the memory that a program takes.
var build = sync.OnceValues(func() (string, error) {
	if *prebuilt != "" {
		return *prebuilt, nil
	}
	path := filepath.Join(scratch, "ovnleak")
	if out, err := exec.Command("go", "build", "-C", "../..", "-race=false", "-o", path, "./cmd/ovnleak").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

func binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	require.NoError(t, err)
	return path
}

// finished is a one-shot command that has ended.
type finished struct {
	code           int
	stdout, stderr string
	took           time.Duration
	peakMiB        float64
}

// try runs the command on the database at an address, with no time limit.
func try(t testing.TB, address string, args ...string) finished {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	report := filepath.Join(t.TempDir(), "peak")
	cmd := exec.CommandContext(t.Context(), self, append([]string{binary(t), "--nb", address, "--timeout", "0"}, args...)...)
	var stdout, stderr strings.Builder
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{launcherVariable + "=" + report}, &stdout, &stderr
	start := time.Now()
	runErr := cmd.Run()
	took := time.Since(start)

	text, err := os.ReadFile(report)
	require.NoError(t, err, "%v: %s", runErr, &stderr)
	kib, err := strconv.ParseFloat(string(text), 64)
	require.NoError(t, err)
	return finished{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), took, kib / 1024}
}

// ovnleak is try for a command that must succeed.
func ovnleak(t testing.TB, address string, args ...string) finished {
	t.Helper()
	f := try(t, address, args...)
	require.Zero(t, f.code, "ovnleak %q: %.2000s", args, f.stderr)
	return f
}

// Linux starts a child's peak memory at its parent's, and a benchmark that has loaded
// a cloud is far larger than the command. So a fresh copy of the test program starts
// the command. This variable tells it to, and names the file for the peak.
const launcherVariable = "OVNLEAK_BENCH_PEAK_FILE"

// launch runs a program, writes its peak memory in KiB to a file, and returns its exit code.
func launch(report string, args []string) int {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(report, fmt.Append(nil, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss), 0o600); err != nil {
		log.Fatal(err)
	}
	return cmd.ProcessState.ExitCode()
}
