package restapi_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/restapi"
)

// attributes are those of one subnet, as text that can be compared.
type attributes map[string]json.RawMessage

// standIn answers as Neutron and Keystone do, as far as these tests need. e2e/openstack has the real ones.
// It knows the tokens "admin-token", "owner-token" and "stranger-token".
type standIn struct {
	subnets        map[string]attributes
	extensions     string
	keystoneStatus int // if set, Keystone answers with only this
	keystoneAsked  int
	other          http.HandlerFunc // for any other path
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user := strings.TrimSuffix(r.Header.Get("X-Auth-Token"), "-token")
	id, one := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, ".json"), "/v2.0/subnets/")
	w.Header().Set("X-Openstack-Request-Id", "req-neutron")
	switch {
	case r.URL.Path == "/v3/auth/tokens":
		if s.keystoneAsked++; s.keystoneStatus != 0 {
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, "cannot find "+r.Header.Get("X-Subject-Token"), s.keystoneStatus)
			return
		}
		role := map[bool]string{true: "Admin", false: "member"}[user == "admin"]
		fmt.Fprintf(w, `{"token": {"user": {"name": %q, "domain": {"id": "d1", "name": "ops"}}, "roles": [{"name": %q}]}}`, user, role)
	case !slices.Contains([]string{"admin", "owner", "stranger"}, user):
		http.Error(w, "Authentication required", http.StatusUnauthorized)
	case r.URL.Path == "/v2.0/extensions":
		fmt.Fprintf(w, `{"extensions": [%s]}`, s.extensions)
	case id == "/v2.0/subnets":
		s.list(w, r)
	case one && s.subnets[id] != nil && user != "stranger":
		s.showOrUpdate(w, r, s.subnets[id])
	case s.other != nil:
		s.other(w, r)
	default:
		http.Error(w, `{"NeutronError": {"type": "NotFound"}}`, http.StatusNotFound)
	}
}

func picked(r *http.Request, subnet attributes) attributes {
	subnet = maps.Clone(subnet)
	if fields := r.URL.Query()["fields"]; fields != nil {
		maps.DeleteFunc(subnet, func(name string, _ json.RawMessage) bool { return !slices.Contains(fields, name) })
	}
	return subnet
}

func (s *standIn) showOrUpdate(w http.ResponseWriter, r *http.Request, subnet attributes) {
	var body struct{ Subnet attributes }
	_ = json.NewDecoder(r.Body).Decode(&body)
	for name := range body.Subnet {
		if name == "cidr" || subnet[name] == nil {
			http.Error(w, "Neutron refuses "+name, http.StatusBadRequest)
			return
		}
	}
	maps.Copy(subnet, body.Subnet)
	_ = json.NewEncoder(w).Encode(map[string]attributes{"subnet": picked(r, subnet)})
}

// list has pages of at most two, whatever is asked, as with Neutron's pagination_max_limit.
func (s *standIn) list(w http.ResponseWriter, r *http.Request) {
	q, ids := r.URL.Query(), slices.Sorted(maps.Keys(s.subnets))
	if q.Has("leak_routes") {
		http.Error(w, "Neutron refuses that filter", http.StatusBadRequest)
		return
	}
	reverse, limit := strings.EqualFold(q.Get("page_reverse"), "true"), len(ids)+1
	if q.Has("limit") {
		limit, _ = strconv.Atoi(q.Get("limit"))
		limit = min(limit, 2)
	}
	if reverse {
		slices.Reverse(ids)
	}
	ids = ids[slices.Index(ids, q.Get("marker"))+1:]
	ids = slices.Sorted(slices.Values(ids[:min(limit, len(ids))]))
	page := subnetPage{Subnets: []attributes{}}
	for _, id := range ids {
		page.Subnets = append(page.Subnets, picked(r, s.subnets[id]))
	}
	link := func(rel string, marker int) {
		if q.Del("marker"); len(ids) > 0 {
			q.Set("marker", ids[marker])
		}
		page.Links = append(page.Links, pageLink{rel, "http://" + r.Host + r.URL.Path + "?" + q.Encode()})
	}
	if q.Del("page_reverse"); q.Has("limit") && (reverse || len(ids) == limit) {
		link("next", len(ids)-1)
	}
	if q.Set("page_reverse", "True"); q.Has("limit") && (!reverse || len(ids) == limit) {
		link("previous", 0)
	}
	_ = json.NewEncoder(w).Encode(page)
}

type subnetPage struct {
	Subnets []attributes `json:"subnets"`
	Links   []pageLink   `json:"subnets_links,omitempty"`
}

type pageLink struct {
	Rel  string `json:"rel"`
	Href string `json:"href"`
}

// proxyRig is a proxy between [rig]'s cloud and a stand-in, which also has the subnet "bare" that OVN lacks.
type proxyRig struct {
	*rig
	t       *testing.T
	proxy   *restapi.Proxy
	neutron *standIn
	server  *httptest.Server
}

func newProxyRig(t *testing.T, edits ...func(*restapi.ProxyConfig)) *proxyRig {
	r := &proxyRig{rig: newRig(t), t: t, neutron: &standIn{subnets: map[string]attributes{}, extensions: `{"alias": "router"}`}}
	for _, id := range append(slices.Collect(maps.Keys(r.subnets)), "bare") {
		r.neutron.subnets[id] = attributes{"id": []byte(strconv.Quote(id)), "name": []byte(`"old"`), "cidr": []byte(`"x"`), "revision_number": []byte("7")}
	}
	r.server = httptest.NewTLSServer(r.neutron)
	t.Cleanup(r.server.Close)
	cfg := restapi.ProxyConfig{
		Neutron: r.server.URL + "/v2.0/", Keystone: r.server.URL, Transport: r.server.Client().Transport,
		Store: restapi.ManagerStore(r.manager, r.subnets), DryRun: restapi.ManagerStore(r.manager.DryRun(), r.subnets),
		Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	for _, edit := range edits {
		edit(&cfg)
	}
	var err error
	r.proxy, err = restapi.NewProxy(cfg)
	require.NoError(t, err)
	return r
}

// as sends a request with a user's token, and with more headers as names and values.
func (r *proxyRig) as(user, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, target, strings.NewReader(body))
	request.Host = "cloud.example:9696"
	request.Header.Set("X-Auth-Token", user+"-token")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	r.proxy.ServeHTTP(w, request)
	return w
}

func (r *proxyRig) get(target string) string {
	w := r.as("owner", http.MethodGet, target, "")
	require.Equal(r.t, http.StatusOK, w.Code, w.Body.String())
	body, _ := io.ReadAll(w.Body)
	return string(body)
}
