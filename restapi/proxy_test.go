package restapi_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/restapi"
)

func TestOnlyTheRoleSetsTheAttributeAndNeutronDecidesWhoSeesIt(t *testing.T) {
	r := newProxyRig(t)
	refused(t, r.as("owner", http.MethodPut, web, on), http.StatusForbidden, "PolicyNotAuthorized")
	assert.Equal(t, http.StatusNotFound, r.as("stranger", http.MethodPut, web, on).Code)
	assert.Equal(t, http.StatusUnauthorized, r.as("nobody", http.MethodPut, web, on).Code)
	require.False(t, r.webIsLeaked(t))

	w := r.as("admin", http.MethodPut, web+".json", on)
	assert.JSONEq(t, `{"subnet": {"id": "web", "name": "old", "cidr": "x", "revision_number": 7, "leak_routes": true}}`, w.Body.String())
	assert.Equal(t, "req-neutron", w.Header().Get("X-Openstack-Request-Id"))
	history, err := r.manager.History(t.Context(), "web")
	require.NoError(t, err)
	assert.Equal(t, "admin@ops", history[0].Actor)

	asked := r.neutron.keystoneAsked
	assert.JSONEq(t, `{"subnet": {"leak_routes": true}}`, r.get(web+"?fields=leak_routes"))
	assert.JSONEq(t, `{"subnet": {"name": "old"}}`, r.get(web+"?fields=name"))
	assert.Contains(t, r.as("owner", http.MethodPut, web, `{"subnet": {"name": "new"}}`).Body.String(), `"leak_routes":true,"name":"new"`)
	assert.Equal(t, http.StatusNotFound, r.as("stranger", http.MethodGet, web, "").Code)
	assert.Equal(t, asked, r.neutron.keystoneAsked, "only setting it needs Keystone")
	assert.NotContains(t, r.log.String(), "-token")
	assert.Contains(t, r.log.String(), "user=owner@ops subnet=web")

	r.neutron.subnets["WEB"] = r.neutron.subnets["web"] // as in a database that ignores case
	assert.Contains(t, r.get("/v2.0/subnets/WEB"), `"leak_routes":true`)
}

func TestAnotherRoleCanBeNamed(t *testing.T) {
	r := newProxyRig(t, func(c *restapi.ProxyConfig) { c.Role = "member" })
	assert.Equal(t, http.StatusForbidden, r.as("admin", http.MethodPut, web, on).Code)
	assert.Equal(t, http.StatusOK, r.as("owner", http.MethodPut, web, on).Code)
}

func TestWithoutKeystonesWordNothingIsSet(t *testing.T) {
	for keystone, want := range map[int]int{500: 503, 404: 503, 307: 503, 200: 503, 401: 401, 403: 403} {
		r := newProxyRig(t)
		r.neutron.keystoneStatus = keystone
		r.neutron.other = func(http.ResponseWriter, *http.Request) { t.Error("the token followed a redirect") }
		w := r.as("admin", http.MethodPut, web, on)
		assert.Equal(t, want, w.Code, keystone)
		assert.False(t, r.webIsLeaked(t))
		assert.NotContains(t, w.Body.String()+r.log.String(), "admin-token")
	}
}

func TestAnUpdateChangesAllOrNothing(t *testing.T) {
	r := newProxyRig(t)
	put := func(id, attributes string, headers ...string) *httptest.ResponseRecorder {
		return r.as("admin", http.MethodPut, "/v2.0/subnets/"+id, `{"subnet": {`+attributes+`}}`, headers...)
	}
	assert.Equal(t, "Neutron refuses cidr\n", put("web", `"leak_routes": true, "cidr": "y"`).Body.String())
	refused(t, put("web", `"leak_routes": true`, "If-Match", "revision_number=6"), http.StatusPreconditionFailed, "RevisionNumberConstraintFailed")
	refused(t, put("web", `"leak_routes": "perhaps", "name": "new"`), http.StatusBadRequest, "InvalidInput")
	refused(t, put("bare", `"leak_routes": true, "name": "new"`), http.StatusBadRequest, "LeakRoutesNoRouter")
	assert.False(t, r.webIsLeaked(t))

	assert.Contains(t, put("web", `"leak_routes": "yes", "name": "new"`, "If-Match", "revision_number=7").Body.String(), `"leak_routes":true,"name":"new"`)
	refused(t, put("wide", `"leak_routes": true, "name": "new"`), http.StatusConflict, "LeakRoutesOverlap")
	assert.Contains(t, put("bare", `"leak_routes": false`).Body.String(), `"leak_routes":false,"name":"old"`)
	assert.Contains(t, r.get("/v2.0/subnets/wide"), `"leak_routes":false,"name":"old"`)
}

func TestASuspendedLeakCanBeEndedWhileItsSubnetIsUnknown(t *testing.T) {
	r := newProxyRig(t)
	require.Equal(t, http.StatusOK, r.as("admin", http.MethodPut, web, on).Code)
	r.cloud.DeleteSwitch(r.subnets["web"].Network.Switch)
	delete(r.subnets, "web")
	suspended := func() []leak.Leak {
		_, err := r.manager.Repair(t.Context())
		require.NoError(t, err)
		leaks, err := r.manager.Suspended(t.Context())
		require.NoError(t, err)
		return leaks
	}
	require.Len(t, suspended(), 1)
	assert.Equal(t, http.StatusOK, r.as("admin", http.MethodPut, web, off).Code)
	assert.Empty(t, suspended())
}

// transportFunc lets a test act as a request passes.
type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAnUpdateThatReachedNeutronOutlastsItsClient(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	r := newProxyRig(t, func(c *restapi.ProxyConfig) {
		next := c.Transport
		c.Transport = transportFunc(func(out *http.Request) (*http.Response, error) {
			if out.Method == http.MethodPut {
				hangUp()
			}
			return next.RoundTrip(out)
		})
	})
	request := httptest.NewRequestWithContext(ctx, http.MethodPut, web, strings.NewReader(`{"subnet": {"leak_routes": true, "name": "new"}}`))
	request.Header.Set("X-Auth-Token", "admin-token")
	r.proxy.ServeHTTP(httptest.NewRecorder(), request)
	assert.Contains(t, r.get(web), `"leak_routes":true,"name":"new"`)
	assert.Equal(t, "/v2.0/subnets/{id}", request.Pattern)
}

func TestALoadBalancersForwardedHeaderGetsNoRival(t *testing.T) {
	r := newProxyRig(t)
	r.neutron.other = func(w http.ResponseWriter, in *http.Request) {
		fmt.Fprint(w, in.Header["Forwarded"], in.Header["X-Forwarded-Proto"], in.Header["X-Forwarded-Host"])
	}
	assert.Equal(t, "[proto=https] [] []", r.as("owner", http.MethodGet, "/v2.0/ports", "", "Forwarded", "proto=https").Body.String())
	assert.Equal(t, "[] [http] [cloud.example:9696]", r.get("/v2.0/ports"))
}

// awayStore is a store whose database is down.
type awayStore struct{ restapi.Store }

var errAway = errors.New("the database is away")

func (awayStore) Leaked(context.Context, string) (bool, error) { return false, errAway }
func (awayStore) LeakedIDs(context.Context) ([]string, error)  { return nil, errAway }
func (awayStore) SetLeaked(context.Context, string, bool) (leak.Subnet, []leak.Finding, error) {
	return leak.Subnet{}, nil, errAway
}

func TestOnlyTheAttributeSuffersWhenTheStoreIsAway(t *testing.T) {
	r := newProxyRig(t, func(c *restapi.ProxyConfig) { c.Store = awayStore{} })
	assert.NotContains(t, r.get(web)+r.get("/v2.0/subnets"), "leak_routes")
	assert.Equal(t, http.StatusOK, r.as("owner", http.MethodPut, web, `{"subnet": {"name": "new"}}`).Code)
	refused(t, r.as("admin", http.MethodPut, web, on), http.StatusServiceUnavailable, "ServiceUnavailable")
	refused(t, r.as("admin", http.MethodGet, "/v2.0/subnets?leak_routes=true", ""), http.StatusServiceUnavailable, "ServiceUnavailable")

	// The store goes away between the dry run and the write.
	message := refused(t, r.as("admin", http.MethodPut, web, `{"subnet": {"leak_routes": true, "name": "newer"}}`), http.StatusServiceUnavailable, "ServiceUnavailable")
	assert.Contains(t, message, "The other attributes were changed, and leak_routes was not")
}

func TestAFilteredListHasFullPagesInBothDirections(t *testing.T) {
	r := newProxyRig(t)
	for i := range 9 {
		id := fmt.Sprint("s", i)
		r.subnets.add(r.cloud, id, fmt.Sprintf("10.7.%d.1/24", i))
		r.neutron.subnets[id] = attributes{"id": []byte(`"` + id + `"`), "name": []byte(`"` + id + `"`)}
		if i%2 == 0 {
			require.Equal(t, http.StatusOK, r.as("admin", http.MethodPut, "/v2.0/subnets/"+id, on).Code)
		}
	}
	follow := func(target, rel string) (pages []string, last string) {
		for target != "" {
			var page subnetPage
			require.NoError(t, json.Unmarshal([]byte(r.get(target)), &page))
			var names []string
			for _, s := range page.Subnets {
				require.Len(t, s, 1, "only the field that was asked for")
				names = append(names, strings.Trim(string(s["name"]), `"`))
			}
			pages, target = append(pages, strings.Join(names, " ")), ""
			for _, link := range page.Links {
				require.True(t, strings.HasPrefix(link.Href, "http://cloud.example:9696/v2.0/subnets?"), link.Href)
				if link.Rel == rel {
					target = link.Href
				} else {
					last = link.Href
				}
			}
		}
		return pages, last
	}
	pages, back := follow("/v2.0/subnets?leak_routes=True&limit=2&fields=name", "next")
	assert.Equal(t, []string{"s0 s2", "s4 s6", "s8"}, pages)
	pages, back = follow(back, "previous")
	assert.Equal(t, []string{"s4 s6", "s0 s2", ""}, pages)
	pages, _ = follow(back, "next")
	assert.Equal(t, []string{"s0 s2", "s4 s6", "s8"}, pages, "the empty page leads back to the first")
	pages, _ = follow("/v2.0/subnets?leak_routes=1&fields=name", "next")
	assert.Equal(t, []string{"s0 s2 s4 s6 s8"}, pages)
	pages, _ = follow("/v2.0/subnets?leak_routes=1;fields=name;limit=3;page_reverse=1", "next")
	assert.Equal(t, []string{"s0 s2 s4", "s6 s8"}, pages, "to Neutron, only True reverses")
	assert.NotContains(t, r.get("/v2.0/subnets?limit=2&fields=leak_routes"), "fields=id")
	refused(t, r.as("owner", http.MethodGet, "/v2.0/subnets?leak_routes=perhaps", ""), http.StatusBadRequest, "InvalidInput")
}

func TestTheExtensionIsAddedForThoseWhomNeutronLetsIn(t *testing.T) {
	r := newProxyRig(t)
	assert.Regexp(t, `"alias":"router".*"alias":"ovn-bgp"`, r.get("/v2.0/extensions"))
	assert.Contains(t, r.get("/v2.0/extensions/ovn-bgp.json"), `"name":"OVN BGP"`)
	assert.Equal(t, http.StatusNotFound, r.as("owner", http.MethodGet, "/v2.0/extensions/other", "").Code)
	assert.Equal(t, http.StatusUnauthorized, r.as("nobody", http.MethodGet, "/v2.0/extensions/ovn-bgp", "").Code)
	require.NoError(t, r.proxy.CheckNeutron(t.Context(), "owner-token"))
	assert.ErrorContains(t, r.proxy.CheckNeutron(t.Context(), ""), "401")
}

func TestANeutronThatHasTheAttributeKeepsIt(t *testing.T) {
	told := 0
	r := newProxyRig(t, func(c *restapi.ProxyConfig) { c.Superseded = func() { told++ } })
	r.neutron.extensions, r.neutron.subnets["web"]["leak_routes"] = `{"alias": "ovn-bgp"}`, []byte("false")
	require.ErrorIs(t, r.proxy.CheckNeutron(t.Context(), "owner-token"), restapi.ErrSuperseded)
	assert.Equal(t, http.StatusOK, r.as("admin", http.MethodPut, web, on).Code)
	assert.False(t, r.webIsLeaked(t))
	assert.Contains(t, r.get(web), `"leak_routes":true`)
	assert.JSONEq(t, `{"extensions": [{"alias": "ovn-bgp"}]}`, r.get("/v2.0/extensions"))
	assert.Equal(t, 1, strings.Count(r.log.String(), "to move over"))
	assert.Equal(t, 1, told)
}

func TestAnyOtherRequestStreamsThroughUntouched(t *testing.T) {
	const size = 64 << 20
	r, heard := newProxyRig(t), make(chan struct{})
	r.neutron.other = func(w http.ResponseWriter, in *http.Request) {
		body, _ := io.ReadAll(in.Body)
		fmt.Fprintln(w, in.Method, in.Host, in.RequestURI, in.Header.Get("X-Forwarded-Proto"), string(body))
		w.(http.Flusher).Flush()
		<-heard // so the proxy cannot have waited for the whole reply
		chunk := make([]byte, 32<<10)
		for range size / len(chunk) {
			_, _ = w.Write(chunk)
		}
	}
	front := httptest.NewServer(r.proxy)
	defer front.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, front.URL+"/v2.0/ports/a%2Fb?z=1;a=2", strings.NewReader(on))
	require.NoError(t, err)
	request.Host, request.Header = "cloud.example", http.Header{"X-Auth-Token": {"owner-token"}, "X-Forwarded-Proto": {"https"}}
	response, err := front.Client().Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body := bufio.NewReader(response.Body)
	line, _ := body.ReadString('\n')
	assert.Equal(t, "POST cloud.example /v2.0/ports/a%2Fb?z=1;a=2 https "+on+"\n", line)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	close(heard)
	n, err := io.Copy(io.Discard, body)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.EqualValues(t, size, n)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/2), "a proxy that held the reply would allocate all of it")
}

func TestABodyThatIsClosedAfterItsLastByteDoesNotSpoilTheReply(t *testing.T) {
	r := newProxyRig(t, func(cfg *restapi.ProxyConfig) {
		cfg.Transport = echo{}
	})
	request := httptest.NewRequest(http.MethodPost, "/v2.0/ports", io.MultiReader(strings.NewReader(on), iotest.ErrReader(http.ErrBodyReadAfterClose)))
	request.ContentLength = int64(len(on))
	reply := httptest.NewRecorder()
	r.proxy.ServeHTTP(reply, request)
	assert.Equal(t, on, reply.Body.String())
}

// echo answers with the request's body, which it reads to the end as [http.Transport] does.
type echo struct{}

func (echo) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, nil
}

func TestANeutronThatIsAwayIsABadGateway(t *testing.T) {
	r := newProxyRig(t)
	r.server.Close()
	for _, path := range []string{web, "/v2.0/ports"} {
		refused(t, r.as("admin", http.MethodGet, path, ""), http.StatusBadGateway, "HTTPBadGateway")
	}
}

func TestAProxyNeedsPlainURLs(t *testing.T) {
	for _, bad := range []string{"", "neutron:9696", "ftp://neutron", "https://user:secret@neutron", "https://neutron?x"} {
		_, err := restapi.NewProxy(restapi.ProxyConfig{Neutron: bad, Keystone: "https://keystone", Store: awayStore{}})
		require.ErrorContains(t, err, "Neutron's URL must be like", bad)
		assert.NotContains(t, err.Error(), "secret")
	}
}
