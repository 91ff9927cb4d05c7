package packetlab

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ovnleak/ovnleak/internal/lab"
)

var (
	otherBinary = flag.String("ovnleak", "", "absolute `path` of a command to test in place of this checkout's")

	// buildDir holds the command once it is built. [Main] removes it.
	buildDir string

	binary = sync.OnceValues(func() (path string, err error) {
		if *otherBinary != "" {
			return *otherBinary, nil
		}
		if buildDir, err = os.MkdirTemp("", "ovnlab"); err != nil {
			return "", err
		}
		path = filepath.Join(buildDir, "ovnleak")
		if out, err := exec.Command("go", "build", "-C", "../..", "-o", path, "./cmd/ovnleak").CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the command: %w: %s", err, out)
		}
		return path, nil
	})
)

// Command returns the path of the ovnleak command, which it builds the first time.
// It serves the packages directly under e2e whose TestMain calls [Main].
func Command(t testing.TB) string {
	t.Helper()
	lab.NewNamespace(t) // a test without root ends before the build
	path, err := binary()
	require.NoError(t, err)
	return path
}

// Main runs a package's tests, fails if they leave a goroutine behind, and removes
// what [Command] built.
func Main(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(buildDir)
		os.Exit(code)
	}))
}
