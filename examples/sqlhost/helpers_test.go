package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/topology"
)

// TestMain lets this binary play the command, which saves compiling SQLite twice.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "sqlhost" {
		main()
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// host is one server process, less its socket.
type host struct {
	*plugin
	t       *testing.T
	path    string
	handler http.Handler
	nb      lifecycle.Transactor
	onOVN   func() // if set, runs before each Northbound transaction
}

func testConfig() config {
	return config{
		token:    "secret",
		base:     topology.Base{PhysicalNetwork: "physnet1", Addresses: []netip.Prefix{netip.MustParsePrefix("203.0.113.1/24")}},
		settings: leak.Settings{Advertise: leak.Prefixes},
	}
}

func startHost(t *testing.T, path string, nb lifecycle.Transactor) *host {
	t.Helper()
	h, cfg := &host{t: t, path: path, nb: nb}, testConfig()
	db, err := openDatabase(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { db.pool.Close() })
	h.plugin, err = start(t.Context(), cfg, db, h)
	require.NoError(t, err)
	h.handler, err = newHandler(h.plugin, cfg.token)
	require.NoError(t, err)
	return h
}

func (h *host) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	if h.onOVN != nil {
		h.onOVN()
	}
	return h.nb.Transact(ctx, ops...)
}

// restart ends h, and starts a host that has only its file.
func (h *host) restart(nb lifecycle.Transactor) *host {
	require.NoError(h.t, h.db.pool.Close())
	return startHost(h.t, h.path, nb)
}

// Each tenant has a subnet, a network and a router of its name. Wide overlaps web.
var tenants = []struct{ id, cidr, port, gateway string }{
	{"web", "10.0.1.0/24", "10.0.1.1/24", "203.0.113.10"},
	{"wide", "10.0.0.0/16", "10.0.0.1/16", "203.0.113.20"},
	{"db", "10.1.0.0/24", "10.1.0.1/24", "203.0.113.30"},
}

// makeTenantRows plays Neutron's ML2 and L3 drivers.
func makeTenantRows(t *testing.T, nb lifecycle.Transactor) *ovnfake.Cloud {
	cloud := ovnfake.NewCloud(t, nb)
	for _, tenant := range tenants {
		cloud.Switch("neutron-" + tenant.id)
		cloud.Router(tenant.id, tenant.gateway+"/24")
		cloud.Attach(tenant.id, "neutron-"+tenant.id, tenant.port)
	}
	cloud.Port("neutron-web", "vm1", vm.String())
	return cloud
}

var vm = netip.MustParseAddr("10.0.1.5")

// newHost returns a host that knows the tenants, and has leaked nothing.
func newHost(t *testing.T, nb lifecycle.Transactor) *host {
	h := startHost(t, filepath.Join(t.TempDir(), "odd?name #1.db"), nb)
	for _, tenant := range tenants {
		id := tenant.id
		h.expect(204, "POST networks", fmt.Sprintf(`{"network": {"id": %q}}`, id))
		h.expect(204, "POST subnets", fmt.Sprintf(`{"subnet": {"id": %q, "network_id": %[1]q, "cidr": %q}}`, id, tenant.cidr))
		h.expect(204, "POST routers", fmt.Sprintf(`{"router": {"id": %q}}`, id))
		h.expect(204, "PUT routers/"+id+"/gateway", gateway(tenant.gateway))
		h.expect(204, "PUT routers/"+id+"/interfaces/"+id, "")
	}
	return h
}

func onFake(t *testing.T) (*host, *ovnfake.DB, *ovnfake.Cloud) {
	t.Parallel()
	nb := ovnfake.New()
	cloud := makeTenantRows(t, nb)
	return newHost(t, nb), nb, cloud
}

const on, off = `{"subnet": {"leak_routes": true}}`, `{"subnet": {"leak_routes": false}}`

func gateway(address string) string { return fmt.Sprintf(`{"gateway": {"addresses": [%q]}}`, address) }

// send serves a request such as "GET subnets".
func (h *host) send(token, request, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/v2.0/"+path, strings.NewReader(body))
	r.Header.Set("X-Auth-Token", token)
	h.handler.ServeHTTP(w, r)
	return w
}

// expect requires a status, and returns the answer's body.
func (h *host) expect(status int, request, body string) string {
	h.t.Helper()
	w := h.send("secret", request, body)
	require.Equal(h.t, status, w.Code, "%s: %s", request, w.Body)
	return w.Body.String()
}

// flags reads the table with no join, which would hide a row that CASCADE missed.
func (h *host) flags() (ids string) {
	h.t.Helper()
	const query = "SELECT coalesce(group_concat(subnet_id, ' ' ORDER BY subnet_id), '') FROM subnet_bgp_leak_routes"
	require.NoError(h.t, h.db.pool.QueryRow(query).Scan(&ids))
	return ids
}

func advertised(nb *ovnfake.DB) string {
	return strings.Trim(fmt.Sprint(nb.Routes(lifecycle.DefaultRouter)), "[]")
}
