package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// patience bounds a wait for what must happen, even on a large cloud and a busy machine.
const patience = 3 * time.Minute

const token = "a-token-that-only-these-benchmarks-use"

// web keeps a connection for each of the concurrent clients, and uses no proxy.
var web = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 100}}

// daemon is a running "serve" or "speaker run".
type daemon struct {
	url  string
	pid  int
	stop func() // also called when the test ends
}

// daemons start each kind of daemon on the database at an address.
var daemons = []struct {
	name  string
	start func(testing.TB, string) daemon
}{{"serve", startServe}, {"speaker", startSpeaker}}

// startServe returns once serve is ready.
func startServe(t testing.TB, address string) daemon {
	t.Helper()
	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	d := startDaemon(t, "serve", "--nb", address, "--listen", "127.0.0.1:0", "--token-file", tokenFile)
	await(t, "serve to be ready", func() bool {
		_, err := d.request(http.MethodGet, "/readyz", "")
		return err == nil
	})
	return d
}

// startSpeaker returns once the speaker has routes. Its peer never answers, since
// what is measured is its use of the database.
func startSpeaker(t testing.TB, address string) daemon {
	t.Helper()
	peer, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { peer.Close() })
	d := startDaemon(t, "speaker", "run", "--nb", address, "--gateway-network", "public", "--metrics", "127.0.0.1:0",
		"--local-as", "65000", "--router-id", "192.0.2.1", "--peer", peer.Addr().String()+",as=65001")
	hasRoutes := regexp.MustCompile(`(?m)^ovnleak_speaker_routes [1-9]`)
	await(t, "the speaker's routes", func() bool {
		metrics, _ := d.request(http.MethodGet, "/metrics", "")
		return hasRoutes.MatchString(metrics)
	})
	return d
}

var loggedURL = regexp.MustCompile(`url=(http://127\.0\.0\.1:\d+)`)

func startDaemon(t testing.TB, args ...string) daemon {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	logged := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	cmd := exec.CommandContext(t.Context(), binary(t), args...)
	cmd.Stderr = log
	require.NoError(t, cmd.Start())
	d := daemon{pid: cmd.Process.Pid, stop: sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()
		if text := logged(); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", args[0], text[max(0, len(text)-2000):])
		}
	})}
	t.Cleanup(d.stop)
	await(t, args[0]+" to listen", func() bool { return loggedURL.MatchString(logged()) })
	d.url = loggedURL.FindStringSubmatch(logged())[1]
	return d
}

// request returns the body of an answer, and an error unless its status is 200.
func (d daemon) request(method, path, body string) (string, error) {
	req, err := http.NewRequest(method, d.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("X-Auth-Token", token)
	resp, err := web.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, answer)
	}
	return string(answer), err
}

func (d daemon) get(subnetID string) error {
	_, err := d.request(http.MethodGet, "/v2.0/subnets/"+subnetID, "")
	return err
}

func (d daemon) put(subnetID string, leaked bool) error {
	_, err := d.request(http.MethodPut, "/v2.0/subnets/"+subnetID, fmt.Sprintf(`{"subnet": {"leak_routes": %t}}`, leaked))
	return err
}

// memory returns the daemon's resident memory now, and the most that it has had.
func (d daemon) memory(t testing.TB) (nowMiB, peakMiB float64) {
	t.Helper()
	process, err := procfs.NewProc(d.pid)
	require.NoError(t, err)
	status, err := process.NewStatus()
	require.NoError(t, err)
	require.NotZero(t, status.VmRSS, "it has ended")
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, 10*time.Millisecond, "waiting for %s", what)
}
