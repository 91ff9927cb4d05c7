package restapi_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/restapi"
)

func TestNewNeedsAStore(t *testing.T) {
	_, err := restapi.New(restapi.Config{})
	assert.Error(t, err)
}

func TestBooleansAreSpelledAsInNeutron(t *testing.T) {
	r := newRig(t)
	put := func(value string) *httptest.ResponseRecorder {
		return send(r, "PUT", web, `{"subnet": {"leak_routes": `+value+`}}`)
	}
	for yes, no := range map[string]string{
		`true`: `false`, `1`: `0`, `"1"`: `"0"`, `"True"`: `"FALSE"`, `" yes "`: `"no"`, `"y"`: `"N"`, `"t"`: `"f"`, `"On"`: `"off"`,
	} {
		assert.Contains(t, put(yes).Body.String(), `"leak_routes":true`, yes)
		assert.True(t, r.webIsLeaked(t), yes)
		assert.Contains(t, put(no).Body.String(), `"leak_routes":false`, no)
		assert.False(t, r.webIsLeaked(t), no)
	}
	for _, value := range []string{`null`, `""`, `2`, `-1`, `1.0`, `"maybe"`, `[true]`, `{}`} {
		refused(t, put(value), 400, "InvalidInput")
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	r := newRig(t)
	before := r.nb.Dump()
	for _, c := range []struct {
		method, path, body string
		status             int
		kind, says         string
	}{
		{"PUT", web, ``, 400, "MalformedRequestBody", "not JSON"},
		{"PUT", web, on + on, 400, "MalformedRequestBody", "at byte 34"},
		{"PUT", web, `[]`, 400, "HTTPBadRequest", "not a JSON object"},
		{"PUT", web, `null`, 400, "HTTPBadRequest", `no "subnet"`},
		{"PUT", web, `{"leak_routes": true}`, 400, "HTTPBadRequest", `no "subnet"`},
		{"PUT", web, `{"subnet": null}`, 400, "HTTPBadRequest", `no "subnet"`},
		{"PUT", web, `{"subnet": {"Leak_Routes": true}}`, 400, "HTTPBadRequest", `"Leak_Routes"`},
		{"PUT", web, `{"subnet": {"leak_routes": true, "name": "x"}}`, 400, "HTTPBadRequest", `"name"`},
		{"POST", "/v2.0/subnets", off, 400, "HTTPBadRequest", "at creation"},
		{"POST", "/v2.0/subnets", `{"subnets": [{}, {"leak_routes": null}]}`, 400, "HTTPBadRequest", "at creation"},
		{"POST", "/v2.0/subnets", `{"subnet": {"cidr": "10.9.0.0/24"}}`, 405, "HTTPMethodNotAllowed", "takes GET."},
		{"DELETE", "/v2.0/subnets", ``, 405, "HTTPMethodNotAllowed", "takes GET."},
		{"DELETE", web, ``, 405, "HTTPMethodNotAllowed", "takes GET, PUT."},
		{"PUT", "/v2.0/subnets/gone", on, 404, "SubnetNotFound", "gone"},
		{"PUT", "/v2.0/subnets/gone", off, 404, "SubnetNotFound", "gone"},
		{"PUT", "/v2.0/subnets/a%00b", on, 404, "SubnetNotFound", "could not be found"},
		{"GET", "/v2.0/subnets/" + strings.Repeat("a", 300), ``, 404, "SubnetNotFound", "could not be found"},
		{"GET", "/v2.0/extensions/bgp", ``, 404, "HTTPNotFound", `"bgp"`},
		{"GET", "/v2.0/networks", ``, 404, "HTTPNotFound", "/v2.0/subnets"},
		{"GET", "/v2.0/subnets?leaked=true", ``, 400, "HTTPBadRequest", `"leaked"`},
		{"GET", "/v2.0/subnets?leak_routes=maybe", ``, 400, "InvalidInput", `"maybe"`},
		{"GET", "/v2.0/subnets?cidr=10.0.1.0", ``, 400, "HTTPBadRequest", "cidr"},
		{"GET", "/v2.0/subnets?ip_version=5", ``, 400, "HTTPBadRequest", "ip_version"},
		{"GET", "/v2.0/subnets?limit=-1", ``, 400, "HTTPBadRequest", "limit"},
		{"GET", "/v2.0/subnets?sort_key=id", ``, 400, "HTTPBadRequest", "each key a direction"},
		{"GET", "/v2.0/subnets?sort_key=tags&sort_dir=asc", ``, 400, "HTTPBadRequest", `"tags"`},
		{"GET", "/v2.0/subnets?sort_key=id&sort_dir=up", ``, 400, "HTTPBadRequest", `"up"`},
		{"GET", "/v2.0/subnets?sort_key=cidr&sort_dir=asc&limit=1&marker=gone", ``, 404, "SubnetNotFound", "gone"},
		{"GET", "/v2.0/subnets?id=%zz", ``, 400, "HTTPBadRequest", "malformed"},
	} {
		assert.Contains(t, refused(t, send(r, c.method, c.path, c.body), c.status, c.kind), c.says, c)
	}
	assert.Contains(t, send(r, "PUT", web, `{"subnet": {}}`).Body.String(), `"leak_routes":false`)
	assert.Equal(t, before, r.nb.Dump())
}

func TestRefusalsHaveTheirClassesStatus(t *testing.T) {
	for _, c := range []struct {
		status int
		reason string
		spoil  func(*rig, *leak.Subnet)
	}{
		{400, "NotGeneve", func(_ *rig, s *leak.Subnet) { s.Network.Type = "vlan" }},
		{400, "NoRouter", func(_ *rig, s *leak.Subnet) { s.Router = leak.Router{} }},
		{400, "NoGateway", func(_ *rig, s *leak.Subnet) { s.Router.Gateways = nil }},
		{409, "Overlap", func(r *rig, _ *leak.Subnet) { send(r, "PUT", "/v2.0/subnets/wide", on) }},
		{503, "NoBGPRouter", func(r *rig, _ *leak.Subnet) { r.cloud.DeleteRouter(bgpRouter) }},
	} {
		r := newRig(t)
		s := r.subnets["web"]
		c.spoil(r, &s)
		r.subnets["web"] = s
		message := refused(t, send(r, "PUT", web, on), c.status, "LeakRoutes"+c.reason)
		assert.EqualError(t, r.manager.Check(t.Context(), s), message)
		assert.False(t, r.webIsLeaked(t))
		assert.Equal(t, 200, send(r, "PUT", web, off).Code, "false is the present value")
	}
}

func TestSettingThePresentValueSucceedsAndRestoresRows(t *testing.T) {
	r := newRig(t)
	vm := netip.MustParseAddr("10.0.1.5")
	require.Equal(t, 200, send(r, "PUT", web, "\uFEFF"+on).Code)
	r.cloud.WipeRoutes(bgpRouter)
	assert.Equal(t, 200, send(r, "PUT", web, on).Code)
	assert.Equal(t, "vm1", r.nb.Trace(bgpRouter, vm).Port)

	lost := r.subnets["web"]
	lost.Router.Gateways = nil
	r.subnets["web"] = lost
	for range 2 { // before the loss of the gateway is on record, and after
		r.cloud.SetGateway("r1")
		r.cloud.WipeRoutes(bgpRouter)
		assert.Contains(t, send(r, "PUT", web, on).Body.String(), `"leak_routes":true`)
		r.cloud.SetGateway("r1", "203.0.113.10/24")
		assert.Equal(t, "vm1", r.nb.Trace(bgpRouter, vm).Port)
	}

	lost.Router = leak.Router{}
	r.subnets["web"] = lost
	assert.Equal(t, 200, send(r, "PUT", web, on).Code)
	assert.Contains(t, r.log.String(), "would now be refused")
}

func TestListFilters(t *testing.T) {
	r := newRig(t)
	assert.JSONEq(t, `{"subnets": []}`, send(r, "GET", "/v2.0/subnets?leak_routes=true", "").Body.String())
	require.Equal(t, 200, send(r, "PUT", web, on).Code)
	for query, ids := range map[string]string{
		"leak_routes=True":              "web",
		"leak_routes=0":                 "app v6 wide",
		"id=wide&id=app&id=gone":        "app wide",
		"network_id=net-app":            "app",
		"cidr=2001:DB8:A:0::/64":        "v6",
		"ip_version=4&leak_routes=no":   "app wide",
		"tenant_id=alpha":               "web",
		"name=":                         "app v6 wide",
		"marker=v6":                     "web wide",
		"limit=0&fields=no_such_column": "app v6 web wide",
	} {
		want := `{"subnets": [{"id": "` + strings.ReplaceAll(ids, " ", `"}, {"id": "`) + `"}]}`
		assert.JSONEq(t, want, send(r, "GET", "/v2.0/subnets/?fields=id&"+query, "").Body.String(), query)
	}
	assert.JSONEq(t, `{"subnet": {"name": "my-subnet", "leak_routes": true}}`, send(r, "GET", web+"?fields=name&fields=leak_routes", "").Body.String())
}

func TestEveryRouteNeedsAuthorization(t *testing.T) {
	for _, c := range []struct {
		authorize restapi.Authorizer
		token     string
		status    int
		kind      string
	}{
		{nil, "secret", 403, "PolicyNotAuthorized"},
		{restapi.AdminToken("secret"), "", 401, "HTTPUnauthorized"},
		{restapi.AdminToken("secret"), "secre", 401, "HTTPUnauthorized"},
		{restapi.AdminToken("secret"), "SECRET", 401, "HTTPUnauthorized"},
		{restapi.AdminToken(""), "", 401, "HTTPUnauthorized"},
		{func(*http.Request) error { return errors.New("no identity service") }, "secret", 503, "ServiceUnavailable"},
	} {
		r := newRig(t, func(cfg *restapi.Config) { cfg.Authorize = c.authorize })
		before := r.nb.Stats()
		for _, route := range []string{"PUT " + web, "GET " + web, "GET /v2.0/subnets", "POST /v2.0/subnets", "GET /v2.0/extensions", "GET /v2.0/", "PUT /", "GET /other", "PUT " + web + ".json"} {
			method, path, _ := strings.Cut(route, " ")
			req, w := httptest.NewRequest(method, path, strings.NewReader(on)), httptest.NewRecorder()
			req.Header.Set("X-Auth-Token", c.token)
			r.ServeHTTP(w, req)
			refused(t, w, c.status, c.kind)
		}
		assert.Equal(t, before, r.nb.Stats())
	}
}

// broken is a resolver and a store that only fail.
type broken struct{ err error }

func (b broken) Subnets(context.Context) ([]leak.Subnet, error) { return nil, b.err }
func (b broken) LeakedIDs(context.Context) ([]string, error)    { return nil, b.err }
func (b broken) Leaked(context.Context, string) (bool, error)   { return false, b.err }

func (b broken) Subnet(context.Context, string) (leak.Subnet, bool, error) {
	return leak.Subnet{}, false, b.err
}

func (b broken) SetLeaked(context.Context, string, bool) (leak.Subnet, []leak.Finding, error) {
	return leak.Subnet{}, nil, b.err
}

func TestFailuresAre503AndOnlyTheLogHasTheirText(t *testing.T) {
	internal := errors.New("unix:/run/private.sock: broken pipe")
	check := func(r *rig, w *httptest.ResponseRecorder, says string) {
		t.Helper()
		assert.Contains(t, refused(t, w, 503, "ServiceUnavailable"), says)
		assert.NotContains(t, w.Body.String(), "private")
		assert.Equal(t, "1", w.Header().Get("Retry-After"))
		assert.Contains(t, r.log.String(), internal.Error())
		r.log.Reset()
	}
	for _, edit := range []func(*restapi.Config){
		func(c *restapi.Config) {
			_, _, m := exampleCloud()
			c.Store = restapi.ManagerStore(m, broken{internal})
		},
		func(c *restapi.Config) { c.Store = broken{internal} },
		func(c *restapi.Config) {
			c.Describe = func(context.Context, []string) (map[string]restapi.Details, error) { return nil, internal }
		},
	} {
		r := newRig(t, edit)
		check(r, send(r, "GET", web, ""), "try again")
		check(r, send(r, "GET", "/v2.0/subnets", ""), "try again")
		check(r, send(r, "PUT", web, on), "try again")
		assert.False(t, r.webIsLeaked(t))
	}

	r := newRig(t, func(c *restapi.Config) { c.Store = broken{fmt.Errorf("%w: %w", lifecycle.ErrContended, internal)} })
	check(r, send(r, "PUT", web, on), "nothing was written")

	r = newRig(t, func(c *restapi.Config) {
		c.Store = broken{fmt.Errorf("%w: %w: %w", restapi.ErrPending, leak.ErrOverlap, internal)}
	})
	check(r, send(r, "PUT", web, on), "is stored")

	r = newRig(t)
	r.nb.LoseReply(internal)
	check(r, send(r, "PUT", web, on), "may or may not")
	assert.Equal(t, 200, send(r, "PUT", web, on).Code)
}

func TestABodyOver64KiBIsRefusedAtOnce(t *testing.T) {
	r := newRig(t)
	server := httptest.NewServer(r)
	defer server.Close()
	// Neither body is ever finished, so an answer shows that none was awaited.
	for _, rest := range []string{
		"Content-Length: 65537\r\n\r\n",
		"Transfer-Encoding: chunked\r\n\r\n10001\r\n" + strings.Repeat(" ", 65537) + "\r\n",
	} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		_, err = io.WriteString(conn, "PUT "+web+" HTTP/1.1\r\nHost: test\r\nX-Auth-Token: secret\r\n"+rest)
		require.NoError(t, err)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		assert.Equal(t, 413, resp.StatusCode)
		resp.Body.Close()
	}
	fits := on + strings.Repeat(" ", 64<<10-len(on))
	refused(t, send(r, "PUT", web, fits+" "), 413, "HTTPRequestEntityTooLarge")
	assert.Equal(t, 200, send(r, "PUT", web, fits).Code)
}
