package restapi_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/restapi"
)

func TestVersionDocuments(t *testing.T) {
	r := newRig(t)
	for prefix, api := range map[string]http.Handler{"": r, "/networking": http.StripPrefix("/networking", r)} {
		base, w := "https://cloud.example:9698"+prefix, httptest.NewRecorder()
		api.ServeHTTP(w, httptest.NewRequest(http.MethodGet, base+"/", nil)) // with no token
		assert.JSONEq(t, `{"versions": [{"id": "v2.0", "status": "CURRENT", "links": [{"rel": "self", "href": "`+base+`/v2.0/"}]}]}`, w.Body.String())
		for _, path := range []string{"/v2.0", "/v2.0/"} {
			assert.JSONEq(t, `{"resources": [{"name": "subnet", "collection": "subnets", "links": [{"rel": "self", "href": "`+base+`/v2.0/subnets"}]}]}`,
				send(api, "GET", base+path, "").Body.String())
		}
	}
}

func TestDHCPGivesAttributes(t *testing.T) {
	r := newRig(t, func(c *restapi.Config) {
		c.Describe = func(context.Context, []string) (map[string]restapi.Details, error) {
			return map[string]restapi.Details{"v6": {DHCP: &restapi.DHCP{}}, "web": {DHCP: &restapi.DHCP{
				Gateway:    netip.MustParseAddr("10.0.1.1"),
				HostRoutes: []restapi.HostRoute{{Destination: netip.MustParsePrefix("10.9.0.0/16"), NextHop: netip.MustParseAddr("10.0.1.9")}},
			}}}, nil
		}
	})
	assert.JSONEq(t, `{"subnets": [
		{"host_routes": []},
		{"host_routes": [], "enable_dhcp": true},
		{"host_routes": [{"destination": "10.9.0.0/16", "nexthop": "10.0.1.9"}], "enable_dhcp": true, "gateway_ip": "10.0.1.1"},
		{"host_routes": []}
	]}`, send(r, "GET", "/v2.0/subnets?fields=host_routes&fields=enable_dhcp&fields=gateway_ip", "").Body.String())
}

// listPage returns the IDs on a page, and its links by relation.
func listPage(t *testing.T, api http.Handler, url string) (string, map[string]string) {
	t.Helper()
	w := send(api, "GET", url, "")
	require.Equal(t, 200, w.Code, w.Body.String())
	var body struct {
		Subnets []struct {
			NetworkID string `json:"network_id"`
		}
		Links []struct{ Rel, Href string } `json:"subnets_links"`
	}
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &body))
	ids, links := []string{}, map[string]string{}
	for _, s := range body.Subnets {
		ids = append(ids, strings.TrimPrefix(s.NetworkID, "net-"))
	}
	for _, l := range body.Links {
		links[l.Rel] = l.Href
	}
	return strings.Join(ids, " "), links
}

func TestListSorts(t *testing.T) {
	r := newRig(t)
	for query, want := range map[string]string{
		"sort_key=&sort_dir=":               "app v6 web wide",
		"sort_key=id&sort_dir=desc":         "wide web v6 app",
		"sort_key=cidr&sort_dir=asc":        "wide web app v6",
		"sort_key=name&sort_dir=asc":        "app v6 wide web",
		"sort_key=ip_version&sort_dir=desc": "v6 app web wide",

		"sort_key=ip_version&sort_dir=desc&sort_key=cidr&sort_dir=asc":                     "v6 wide web app",
		"sort_key=ip_version&sort_dir=desc&sort_key=cidr&sort_dir=asc&marker=wide&limit=1": "web",
		"sort_key=ip_version&sort_dir=desc&ip_version=4&marker=v6&limit=2":                 "app web",
		"sort_key=id&sort_dir=desc&marker=gone&limit=2":                                    "app",
		"marker=v6&limit=2":                    "web wide",
		"marker=gone&limit=2":                  "v6 web",
		"page_reverse=true&limit=3":            "v6 web wide",
		"page_reverse=True&limit=1&marker=web": "v6",
	} {
		got, _ := listPage(t, r, "/v2.0/subnets?"+query)
		assert.Equal(t, want, got, query)
	}
}

func TestPageLinksLeadBothWays(t *testing.T) {
	api := http.StripPrefix("/networking", newRig(t))
	follow := func(url, rel string) (pages []string, last map[string]string) {
		for ; url != ""; url = last[rel] {
			var ids string
			ids, last = listPage(t, api, url)
			pages = append(pages, ids)
			require.Less(t, len(pages), 9, "the links go round")
		}
		return pages, last
	}
	const list = "/networking/v2.0/subnets?fields=network_id&ip_version=4&sort_key=cidr&sort_dir=asc"
	pages, last := follow(list+"&limit=2", "next")
	assert.Equal(t, []string{"wide web", "app"}, pages)
	assert.Equal(t, map[string]string{"previous": "http://example.com/networking/v2.0/subnets?" +
		"fields=network_id&ip_version=4&limit=2&marker=app&page_reverse=True&sort_dir=asc&sort_key=cidr"}, last)

	pages, last = follow(last["previous"], "previous")
	assert.Equal(t, []string{"wide web", ""}, pages)
	pages, _ = follow(last["next"], "next")
	assert.Equal(t, []string{"wide web", "app"}, pages)

	_, last = follow(list, "next")
	assert.Empty(t, last, "a list without a limit has links")
}

func TestJSONSuffixIsIgnored(t *testing.T) {
	var asked string
	r := newRig(t, func(c *restapi.Config) {
		c.Authorize = func(r *http.Request) error { asked = r.PathValue("id"); return nil }
	})
	require.Equal(t, 200, send(r, "PUT", web+".json", on).Code)
	assert.Equal(t, "web", asked)
	assert.True(t, r.webIsLeaked(t))
	for _, path := range []string{web, "/v2.0/subnets", "/v2.0/extensions", "/v2.0/extensions/ovn-bgp"} {
		assert.JSONEq(t, send(r, "GET", path, "").Body.String(), send(r, "GET", path+".json", "").Body.String(), path)
	}
}

func TestRequestIDsAreInAnswersAndTheLog(t *testing.T) {
	const header, callers = "X-Openstack-Request-Id", "req-3dccb8c4-08fe-4706-a91d-e843b8fe9ed2"
	r := newRig(t)
	ids := map[string]bool{callers: true}
	for _, sent := range []string{callers, "s3cret", ""} {
		req, w := httptest.NewRequest(http.MethodPut, web, strings.NewReader(on)), httptest.NewRecorder()
		req.Header.Set("X-Auth-Token", "secret")
		req.Header.Set(header, sent)
		r.ServeHTTP(w, req)
		id := w.Header().Get(header)
		assert.Regexp(t, `^req-[0-9a-f-]{36}$`, id)
		assert.Contains(t, r.log.String(), `"leak_routes set" request_id=`+id)
		ids[id] = true
	}
	assert.Len(t, ids, 4)
	assert.Contains(t, r.log.String(), "global_request_id="+callers)
	assert.NotContains(t, r.log.String(), "s3cret")

	r = newRig(t, func(c *restapi.Config) { c.Store = broken{assert.AnError} })
	id := send(r, "GET", web, "").Header().Get(header)
	assert.Contains(t, r.log.String(), `"request failed" request_id=`+id+" ")

	w := httptest.NewRecorder()
	w.Header().Set(header, "the host's")
	r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, web, nil))
	assert.Equal(t, []string{"the host's"}, w.Header().Values(header))
}

func TestHistoryNamesTheClientUnlessTheHostHasNamedAnActor(t *testing.T) {
	r := newRig(t)
	require.Equal(t, 200, send(r, "PUT", web, on).Code)
	asAlice := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.ServeHTTP(w, req.WithContext(lifecycle.WithActor(req.Context(), "alice")))
	})
	require.Equal(t, 200, send(asAlice, "PUT", web, off).Code)
	history, err := r.manager.History(t.Context(), "web")
	require.NoError(t, err)
	require.Len(t, history, 2)
	assert.Equal(t, "rest from 192.0.2.1", history[0].Actor)
	assert.Equal(t, "alice", history[1].Actor)
}
