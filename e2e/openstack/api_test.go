package openstack

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testUpdates has the updates in which Neutron and the proxy must agree.
func (c *cloud) testUpdates(t *testing.T) {
	s := c.addSubnet(t, "updates", "10.3.0.0/24", c.router)
	changesNothing := func(t *testing.T, caller api, id, attributes string, status int) {
		t.Helper()
		before, routes := c.admin.subnet(t, id), c.ovn.Advertised(t, bgpRouter)
		requireStatus(t, status, caller.update(t, id, attributes))
		require.Equal(t, before, c.admin.subnet(t, id))
		require.Equal(t, routes, c.ovn.Advertised(t, bgpRouter))
	}

	t.Run("Neutron refuses the other attribute", func(t *testing.T) {
		changesNothing(t, c.admin.api, s.id, `"leak_routes": true, "cidr": "10.3.9.0/24"`, http.StatusBadRequest)
		changesNothing(t, c.admin.api, s.id, `"leak_routes": true, "name": "new", "gateway_ip": "10.3.0.254"`, http.StatusConflict)
	})

	t.Run("the proxy refuses leak_routes", func(t *testing.T) {
		changesNothing(t, c.owner.api, s.id, `"leak_routes": true, "name": "new"`, http.StatusForbidden)
		changesNothing(t, c.admin.api, s.id, `"leak_routes": "perhaps", "name": "new"`, http.StatusBadRequest)
		public := member[[]subnet](t, c.admin.get(t, "/subnets?name=public"), "subnets")[0]
		changesNothing(t, c.admin.api, public.ID, `"leak_routes": true, "name": "new"`, http.StatusBadRequest)
	})

	t.Run("If-Match", func(t *testing.T) {
		old := c.admin.with("If-Match", fmt.Sprint("revision_number=", c.admin.subnet(t, s.id).Revision))
		requireStatus(t, http.StatusOK, old.update(t, s.id, `"description": "moves the revision on"`))
		requireStatus(t, http.StatusPreconditionFailed, old.at(c.direct.url).update(t, s.id, `"name": "new"`))
		changesNothing(t, old, s.id, `"leak_routes": true`, http.StatusPreconditionFailed)
		changesNothing(t, old, s.id, `"leak_routes": true, "name": "new"`, http.StatusPreconditionFailed)

		present := c.admin.with("If-Match", fmt.Sprint("revision_number=", c.admin.subnet(t, s.id).Revision))
		r := present.update(t, s.id, `"leak_routes": true, "name": "new"`)
		requireStatus(t, http.StatusOK, r)
		require.Equal(t, c.admin.subnet(t, s.id), member[subnet](t, r, "subnet"))
		require.Equal(t, "new", c.direct.subnet(t, s.id).Name)
		c.requireAdvertised(t, s)
	})

	t.Run("a subnet that OVN does not know", func(t *testing.T) {
		network := c.owner.create(t, "network", "")
		id := c.owner.create(t, "subnet", `"network_id": %q, "cidr": "10.3.1.0/24", "ip_version": 4, "enable_dhcp": false`, network)
		require.NotContains(t, c.ovnleak(t, "subnet list"), id)
		require.False(t, c.admin.api.leaked(t, id))
		changesNothing(t, c.admin.api, id, `"leak_routes": true`, http.StatusBadRequest)
		changesNothing(t, c.admin.api, id, `"leak_routes": false`, http.StatusOK)
	})

	t.Run("at creation", func(t *testing.T) {
		requireStatus(t, http.StatusBadRequest, c.admin.send(t, http.MethodPost, "/subnets",
			`{"subnet": {"network_id": %q, "cidr": "10.3.2.0/24", "ip_version": 4, "leak_routes": true}}`, s.network))
	})
}

// testReads compares the proxy's replies with Neutron's own. They differ only by the attribute.
func (c *cloud) testReads(t *testing.T) {
	s := c.addSubnet(t, "reads", "10.4.0.0/24", c.router)
	c.admin.must(t, http.MethodPut, "/subnets/"+s.id+".json", `{"subnet": {"leak_routes": true}}`)
	proxy, direct := c.admin.with("Host", "network.example:9696"), c.direct.with("Host", "network.example:9696")

	for path, hasAttribute := range map[string]bool{
		"/subnets/ID":                                                true,
		"/subnets/ID.json":                                           true,
		"/subnets/ID?fields=name":                                    false,
		"/subnets/ID?fields=name&fields=leak_routes":                 true,
		"/subnets.json?name=reads":                                   true,
		"/subnets?name=reads&limit=1":                                true,
		"/subnets?name=reads&fields=cidr":                            false,
		"/subnets?name=reads&fields=cidr&fields=leak_routes":         true,
		"/subnets?name=reads&fields=cidr&fields=leak_routes&limit=1": true,
		"/subnets?name=nothing":                                      false,
		"/subnets?colour=blue":                                       false,
		"/subnets/nothing":                                           false,
		"/networks?name=reads&limit=1":                               false,
	} {
		t.Run(path, func(t *testing.T) {
			path := strings.Replace(path, "ID", s.id, 1)
			want, got := direct.send(t, http.MethodGet, path, ""), proxy.send(t, http.MethodGet, path, "")
			requireStatus(t, want.status, got)
			require.NotEmpty(t, got.header.Get("X-Openstack-Request-Id"))
			require.Equal(t, hasAttribute, strings.Contains(got.body, `"leak_routes":true`), got.body)
			require.Equal(t, butForAttribute(decode[any](t, want.body)), butForAttribute(decode[any](t, got.body)))
		})
	}

	require.JSONEq(t, `{"subnet": {"leak_routes": true}}`, proxy.get(t, "/subnets/"+s.id+"?fields=leak_routes").body)
	require.Contains(t, proxy.at(c.proxy).get(t, "/").body, "http://network.example:9696/v2.0/")
	require.Contains(t, proxy.get(t, "/subnets?leak_routes=true&limit=1").body, "http://network.example:9696/v2.0/subnets?")
}

// butForAttribute takes leak_routes out of decoded JSON, and puts the parameters of links in order.
func butForAttribute(value any) any {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			butForAttribute(item)
		}
	case map[string]any:
		delete(v, "leak_routes")
		for _, item := range v {
			butForAttribute(item)
		}
		if href, ok := v["href"].(string); ok {
			base, query, _ := strings.Cut(href, "?")
			params, _ := url.ParseQuery(query)
			v["href"] = base + "?" + params.Encode()
		}
	}
	return value
}

// testPages has Neutron page through subnets that a description marks, and the proxy
// through the same ones by leak_routes. The pages and the ways between them must be the same.
func (c *cloud) testPages(t *testing.T) {
	for n, leaked := range []bool{true, false, false, true, true, false, true, true} {
		router := ""
		if leaked {
			router = c.router
		}
		s := c.addSubnet(t, fmt.Sprint("page", n), fmt.Sprintf("10.5.%d.0/24", n), router)
		requireStatus(t, http.StatusOK, c.admin.update(t, s.id, fmt.Sprintf(`"leak_routes": %t, "description": "%[1]t"`, leaked)))
	}
	const ours = "/subnets?name=page0&name=page1&name=page2&name=page3&name=page4&name=page5&name=page6&name=page7&"

	// walk follows links of one kind, and returns each page's names and kinds of link.
	walk := func(t *testing.T, a api, query, rel string) (pages []string) {
		for path := ours + query; path != ""; {
			require.Less(t, len(pages), 10, "the links do not end")
			r := a.get(t, path)
			var words []string
			for _, s := range member[[]subnet](t, r, "subnets") {
				words = append(words, s.Name)
			}
			path = ""
			for _, link := range member[[]struct{ Rel, Href string }](t, r, "subnets_links") {
				require.True(t, strings.HasPrefix(link.Href, a.url), link.Href)
				words = append(words, link.Rel)
				if link.Rel == rel {
					path = strings.TrimPrefix(link.Href, a.url)
				}
			}
			pages = append(pages, strings.Join(words, " "))
		}
		return pages
	}

	const byName = "&sort_key=name&sort_dir=asc"
	require.Equal(t, []string{"page0 page3 next previous", "page4 page6 next previous", "page7 previous"},
		walk(t, c.admin.api, "leak_routes=true&limit=2"+byName, "next"))
	for _, query := range []string{
		"true&limit=2", "false&limit=2" + byName, "true&limit=5", "true", "true&limit=2&fields=name" + byName,
		"true&limit=2&page_reverse=True", "true&limit=2&page_reverse=True" + byName, "false&limit=3&page_reverse=True",
	} {
		t.Run(query, func(t *testing.T) {
			rel := "next"
			if strings.Contains(query, "page_reverse") {
				rel = "previous"
			}
			require.Equal(t, walk(t, c.direct, "description="+query, rel), walk(t, c.admin.api, "leak_routes="+query, rel))
		})
	}
}

// testNorthboundDown takes the database from the proxy alone, so that Neutron can still write.
func (c *cloud) testNorthboundDown(t *testing.T) {
	s := c.addLeak(t, "outage", "10.6.0.0/24")
	c.proxyNB.Close(t)
	reopen := sync.OnceFunc(func() { c.proxyNB.Open(t) })
	defer reopen()

	eventually(t, func(t *assert.CollectT) { require.Nil(t, c.owner.subnet(t, s.id).LeakRoutes) })
	list := member[[]subnet](t, c.owner.get(t, "/subnets?name=outage"), "subnets")
	require.Equal(t, []subnet{c.direct.subnet(t, s.id)}, list)
	requireStatus(t, http.StatusOK, c.owner.update(t, s.id, `"name": "renamed"`))
	requireStatus(t, http.StatusServiceUnavailable, c.admin.update(t, s.id, `"leak_routes": false`))
	requireStatus(t, http.StatusServiceUnavailable, c.admin.update(t, s.id, `"leak_routes": false, "name": "lost"`))
	requireStatus(t, http.StatusServiceUnavailable, c.admin.send(t, http.MethodGet, "/subnets?leak_routes=true", ""))

	reopen()
	eventually(t, func(t *assert.CollectT) { require.True(t, c.owner.api.leaked(t, s.id)) })
	require.Equal(t, "renamed", c.direct.subnet(t, s.id).Name)
	c.requireAdvertised(t, s)
}
