package server

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/ovsclient"
)

const monitoringDir = "../../../../monitoring/"

// running is the URL of a server.
type running string

func start(t *testing.T, nb, sb string) running {
	address := lab.FreePort(t, netip.MustParseAddr("127.0.0.1")).String()
	endpoint, err := NewEndpoint(address, "", "", false, new(Reloads))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- Run(ctx, Config{
			Northbound: ovsclient.Options{Address: nb}, Southbound: ovsclient.Options{Address: sb, Database: ovsclient.Southbound},
			Listen: endpoint, Token: func() string { return "s3cret" }, Logger: slog.New(slog.DiscardHandler),
		})
	}()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-done)
	})
	return running("http://" + address)
}

// await returns a page once it has some text.
func (r running) await(t *testing.T, within time.Duration, path, text string) (page string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		resp, err := http.Get(string(r) + path)
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		page = resp.Status + "\n" + string(body)
		require.Contains(t, page, text)
	}, within, 50*time.Millisecond)
	return page
}

func TestAFrozenDatabaseFailsReadinessWithinTenSeconds(t *testing.T) {
	t.Parallel()
	db := lab.StartServer(t)
	out, err := exec.CommandContext(t.Context(), lab.Tool(t, "ovn-nbctl"), "--db="+db.Address, "lr-add", "bgp-lr-main").CombinedOutput()
	require.NoError(t, err, "%s", out)
	server := start(t, db.Address, "")
	server.await(t, time.Minute, "/readyz", "200 OK")

	require.NoError(t, syscall.Kill(db.PID(), syscall.SIGSTOP))
	assert.Contains(t, server.await(t, 10*time.Second, "/readyz", "503"), "the Northbound database does not answer")
	server.await(t, time.Minute, "/metrics", "\novnleak_ready 0\n")

	require.NoError(t, syscall.Kill(db.PID(), syscall.SIGCONT))
	server.await(t, time.Minute, "/readyz", "200 OK")
}

func TestTheAlertRulesFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", "alerts.yaml"}, {"test", "rules", "alerts_test.yaml"}} {
		cmd := exec.CommandContext(t.Context(), lab.Tool(t, "promtool"), args...)
		cmd.Dir = monitoringDir
		out, err := cmd.CombinedOutput()
		assert.NoError(t, err, "%s", out)
	}
}

func TestTheAlertRulesNameWhatServeExports(t *testing.T) {
	t.Parallel()
	ovn := lab.Start(t, lab.Options{}) // it has no BGP router, which is a finding
	server := start(t, ovn.NB, ovn.SB)
	server.await(t, time.Minute, "/metrics", `ovnleak_audit_up{database="southbound"} 1`)
	page := server.await(t, time.Minute, "/metrics", `ovnleak_findings{code="NoBGPRouter",severity="broken"} 1`)

	file, err := os.ReadFile(monitoringDir + "alerts.yaml")
	require.NoError(t, err)
	manual, err := os.ReadFile(monitoringDir + "../docs/operating.md")
	require.NoError(t, err)
	rules := strings.Split(string(file), "- alert: ")[1:]
	require.NotEmpty(t, rules)
	for _, rule := range rules {
		name, _, _ := strings.Cut(rule, "\n")
		assert.Contains(t, string(manual), "`"+name+"`")
		metric := regexp.MustCompile(`ovnleak_\w+`).FindAllString(rule, -1)
		require.Len(t, metric, 1, name)
		sample := regexp.MustCompile(`(?m)^` + metric[0] + `[{ ].*`).FindString(page)
		assert.NotEmpty(t, sample, "%s uses %s", name, metric[0])
		for _, label := range regexp.MustCompile(`(?:\$labels\.|ovnleak_\w+\{)(\w+)`).FindAllStringSubmatch(rule, -1) {
			assert.Contains(t, sample, label[1]+`="`, name)
		}
	}
}
