package server

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestATokenReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{"s3cret", "s3cret\n", "s3cret\r\n", "\uFEFFs3cret\r\n\r\n", " s3cret\t\n"} {
		token, err := ReadToken(write(t, []byte(text)))
		require.NoError(t, err)
		assert.Equal(t, "s3cret", token)
	}
	for text, want := range map[string]string{
		"":                             "is empty",
		"\uFEFF\r\n":                   "is empty",
		"s3cret\ns3cret":               "several lines",
		"\xff\xfes\x003\x00":           "printable ASCII",
		strings.Repeat("s3cret", 1000): "over 4 KiB",
	} {
		_, err := ReadToken(write(t, []byte(text)))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

// certificate returns the files of a certificate for 127.0.0.1, and a client
// that trusts it.
func certificate(t *testing.T) (certFile, keyFile string, client *http.Client) {
	t.Helper()
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	return write(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
		write(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), donor.Client()
}

func TestPlainHTTPBeyondLoopbackMustBeAskedFor(t *testing.T) {
	cert, key, _ := certificate(t)
	for address, loopback := range map[string]bool{
		"127.0.0.1:0": true, "127.1.2.3:80": true, "[::1]:0": true,
		":0": false, "0.0.0.0:0": false, "[::]:0": false, "192.0.2.1:80": false,
	} {
		if _, err := NewEndpoint(address, "", "", false, new(Reloads)); loopback {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "--allow-plain-http", address)
		}
		_, err := NewEndpoint(address, "", "", true, new(Reloads))
		assert.NoError(t, err)
		_, err = NewEndpoint(address, cert, key, false, new(Reloads))
		assert.NoError(t, err)
	}
	for _, address := range []string{"", "9698", "127.0.0.1", "127.0.0.1:65536"} {
		_, err := NewEndpoint(address, "", "", true, new(Reloads))
		assert.ErrorContains(t, err, "write HOST:PORT", address)
	}
}

func TestReadinessFollowsTheConnectionAndTheLatestPass(t *testing.T) {
	connected := true
	h := &health{connected: func() bool { return connected }}
	assert.Contains(t, h.problem(), "first pass")
	h.observePass(leak.ErrLedgerLost)
	assert.Contains(t, h.problem(), "LedgerLost")
	h.observePass(errors.New("unix:/run/private.sock"))
	assert.Equal(t, "the follower's latest pass failed (Error); see the log", h.problem())
	h.observePass(lifecycle.ErrContended)
	assert.Empty(t, h.problem())
	h.observePass(lifecycle.ErrContended)
	h.observePass(lifecycle.ErrContended)
	assert.Contains(t, h.problem(), "Contended", "the passes keep failing")
	h.observePass(nil)
	h.observePass(lifecycle.ErrContended)
	assert.Empty(t, h.problem())
	connected = false
	assert.Contains(t, h.problem(), "no connection")
}

func TestHTTPSOnAChosenPortWithNoDatabase(t *testing.T) {
	cert, key, client := certificate(t)
	endpoint, err := NewEndpoint("127.0.0.1:0", cert, key, false, new(Reloads))
	require.NoError(t, err)
	logs, logger := io.Pipe()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() {
		defer logger.Close()
		done <- Run(ctx, Config{
			Northbound: ovsclient.Options{Address: "unix:" + filepath.Join(lab.SocketDir(t), "gone.sock"), Database: ovsclient.Northbound},
			Listen:     endpoint, Token: func() string { return "s3cret" }, Timeout: time.Millisecond, Logger: slog.New(slog.NewJSONHandler(logger, nil)),
		})
	}()
	var line struct{ URL string }
	for lines := bufio.NewScanner(logs); line.URL == ""; {
		require.True(t, lines.Scan(), "the log ended without an address")
		require.NoError(t, json.Unmarshal(lines.Bytes(), &line))
	}
	go func() { _, _ = io.Copy(io.Discard, logs) }()
	require.Regexp(t, `^https://127\.0\.0\.1:[1-9]`, line.URL)

	for path, want := range map[string]int{"/healthz": 200, "/readyz": 503, "/metrics": 200, "/v2.0/extensions": 200, "/v2.0/subnets": 503} {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, line.URL+path, nil)
		require.NoError(t, err)
		req.Header.Set("X-Auth-Token", "s3cret")
		resp, err := client.Do(req)
		require.NoError(t, err)
		resp.Body.Close()
		assert.Equal(t, want, resp.StatusCode, path)
	}
	stop()
	assert.NoError(t, <-done)
}

func TestShutdownLetsARequestFinish(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	closed := make(chan struct{})
	done := make(chan error, 1)
	go func() {
		done <- serve(ctx, Config{Logger: slog.New(slog.DiscardHandler)}, notifying{listener, closed}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			stop()
			<-closed
			assert.NoError(t, r.Context().Err())
			w.WriteHeader(http.StatusAccepted)
		}))
	}()
	resp, err := http.Get("http://" + listener.Addr().String())
	require.NoError(t, err)
	resp.Body.Close()
	assert.Equal(t, http.StatusAccepted, resp.StatusCode)
	assert.NoError(t, <-done)
}

// notifying is a listener that tells when it is closed.
type notifying struct {
	net.Listener
	closed chan struct{}
}

func (l notifying) Close() error {
	close(l.closed)
	return l.Listener.Close()
}
