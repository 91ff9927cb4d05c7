package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/speakertest"
)

// tlsOpenStack starts a Neutron and Keystone of few words, whose certificate is its own
// authority. It returns the server, and the files of that certificate and its key.
func tlsOpenStack(t *testing.T, subnetID, extension string) (_ *httptest.Server, cert, key string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v3/auth/tokens" && r.Method == http.MethodPost:
			w.Header().Set("X-Subject-Token", "t0ken")
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, "{}")
		case r.Header.Get("X-Auth-Token") != "t0ken":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			fmt.Fprintf(w, `{"extensions": [{"alias": %q}], "subnet": {"id": %q}, "token": {"user": {"name": "ann"}, "roles": [{"name": "netops"}]}}`, extension, subnetID)
		}
	}))
	t.Cleanup(server.Close)
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	cert, key = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return server, cert, key
}

func runLine(ctx context.Context, line string) (code int, output string) {
	var out speakertest.Transcript // a daemon writes from several goroutines
	return run(ctx, strings.Fields(line), nil, &out, &out), out.String()
}

func TestTheProxyHasTLSOnAllThreeSides(t *testing.T) {
	const subnetID = "3ad179c6-eb4c-45f5-b23d-8dbe97a6d362"
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	openStack, cert, key := tlsOpenStack(t, subnetID, "router")
	code, output := runLine(t.Context(), "settings set --advertise prefixes --nb "+ovn.NB)
	require.Zero(t, code, output)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan int)
	go func() {
		line := fmt.Sprintf("serve --nb %s --listen %v --tls-cert %s --tls-key %s --neutron-url %s --keystone-url %[5]s/v3 --openstack-ca-cert %[3]s --admin-role netops",
			ovn.NB, free.Addr(), cert, key, openStack.URL)
		ended <- run(ctx, strings.Fields(line), nil, io.Discard, io.Discard)
	}()
	defer func() { stop(); assert.Zero(t, <-ended) }()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPut, fmt.Sprintf("https://%v/v2.0/subnets/%s", free.Addr(), subnetID), strings.NewReader(`{"subnet": {"leak_routes": true}}`))
		request.Header.Set("X-Auth-Token", "t0ken")
		response, err := openStack.Client().Do(request)
		require.NoError(c, err)
		defer response.Body.Close()
		assert.Equal(c, http.StatusOK, response.StatusCode)
	}, time.Minute, 20*time.Millisecond)
	_, by := runLine(t.Context(), "subnet show -f value -c by --nb "+ovn.NB+" "+subnetID)
	assert.Equal(t, "ann\n", by)
}

func TestTheProxyRefusesToStart(t *testing.T) {
	openStack, cert, key := tlsOpenStack(t, "", "ovn-bgp")
	t.Setenv("OS_USERNAME", "ann")
	t.Setenv("OS_PASSWORD", "pw")
	t.Setenv("OS_PROJECT_NAME", "ops")
	both := "--neutron-url " + openStack.URL + " --keystone-url " + openStack.URL
	for flags, says := range map[string]string{
		both + " --openstack-ca-cert " + cert:                            "offers ovn-bgp itself; to move over",
		both + " --openstack-ca-cert " + key:                             "holds no certificate",
		both + " --token-file " + key:                                    "leave out --token-file",
		"--neutron-url " + openStack.URL:                                 "go together",
		"--neutron-url http://192.0.2.1 --keystone-url " + openStack.URL: "tokens in clear text",
	} {
		code, output := runLine(t.Context(), "serve --listen 127.0.0.1:0 --nb unix:"+t.TempDir()+"/none "+flags)
		assert.NotZero(t, code, flags)
		assert.Contains(t, output, says)
	}
}

func TestAProxyThatMeetsNeutronsOwnAttributeStopsFollowing(t *testing.T) {
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	openStack, cert, _ := tlsOpenStack(t, "", "ovn-bgp") // with no OS_* variables, the start cannot tell
	listen := lab.FreePort(t, netip.MustParseAddr("127.0.0.1"))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan int)
	go func() {
		line := fmt.Sprintf("serve --nb %s --listen %v --neutron-url %s --keystone-url %[3]s --openstack-ca-cert %s", ovn.NB, listen, openStack.URL, cert)
		ended <- run(ctx, strings.Fields(line), nil, io.Discard, io.Discard)
	}()
	defer func() { stop(); assert.Zero(t, <-ended) }()
	get := func(t require.TestingT, path string) string {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("http://", listen, path), nil)
		request.Header.Set("X-Auth-Token", "t0ken")
		response, err := http.DefaultTransport.RoundTrip(request) // which follows no redirect
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, "ok\n", get(c, "/readyz")) }, time.Minute, 20*time.Millisecond)
	assert.Contains(t, get(t, "//v2.0/./ports"), "ovn-bgp", "Neutron gets an untidy path as it is")
	assert.Contains(t, get(t, "/v2.0/extensions"), "ovn-bgp")
	assert.Contains(t, get(t, "/readyz"), "the follower has stopped")
}
