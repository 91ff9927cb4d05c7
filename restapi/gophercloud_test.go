package restapi_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// client mounts the API under a prefix, as a host may.
func (r *rig) client(t *testing.T) *gophercloud.ServiceClient {
	server := httptest.NewServer(http.StripPrefix("/networking", r))
	t.Cleanup(server.Close)
	return &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{TokenID: "secret", HTTPClient: *server.Client()},
		Endpoint:       server.URL + "/networking/v2.0/",
	}
}

// leakRoutes extends gophercloud's requests with the attribute.
type leakRoutes struct{ value bool }

func (l leakRoutes) ToSubnetUpdateMap() (map[string]any, error) {
	return map[string]any{"subnet": map[string]any{"leak_routes": l.value}}, nil
}

func (l leakRoutes) ToSubnetCreateMap() (map[string]any, error) { return l.ToSubnetUpdateMap() }

func flagOf(t *testing.T, result gophercloud.Result) bool {
	t.Helper()
	var body struct{ Subnet map[string]any }
	require.NoError(t, result.ExtractInto(&body))
	require.IsType(t, true, body.Subnet["leak_routes"])
	return body.Subnet["leak_routes"] == true
}

func TestGophercloudSetsAndReadsTheFlag(t *testing.T) {
	r := newRig(t)
	c, ctx, vm := r.client(t), t.Context(), netip.MustParsePrefix("10.0.1.5/32")

	got := subnets.Get(ctx, c, "web")
	s, err := got.Extract()
	require.NoError(t, err)
	assert.Equal(t, &subnets.Subnet{
		ID: "web", Name: "my-subnet", NetworkID: "net-web", CIDR: "10.0.1.0/24", IPVersion: 4, ProjectID: "alpha", TenantID: "alpha",
		AllocationPools: []subnets.AllocationPool{}, HostRoutes: []subnets.HostRoute{}, DNSNameservers: []string{}, ServiceTypes: []string{}, Tags: []string{},
	}, s)
	assert.False(t, flagOf(t, got.Result))

	assert.True(t, flagOf(t, subnets.Update(ctx, c, "web", leakRoutes{true}).Result))
	assert.True(t, flagOf(t, subnets.Get(ctx, c, "web").Result))
	assert.Contains(t, r.nb.Routes(bgpRouter), vm)

	err = subnets.Update(ctx, c, "wide", leakRoutes{true}).Err
	assert.True(t, gophercloud.ResponseCodeIs(err, http.StatusConflict), err)
	assert.ErrorContains(t, err, `leaked subnet \"web\"`)
	err = subnets.Create(ctx, c, leakRoutes{false}).Err
	assert.True(t, gophercloud.ResponseCodeIs(err, http.StatusBadRequest), err)
	err = subnets.Get(ctx, c, "gone").Err
	assert.True(t, gophercloud.ResponseCodeIs(err, http.StatusNotFound), err)

	assert.False(t, flagOf(t, subnets.Update(ctx, c, "web", leakRoutes{false}).Result))
	assert.False(t, flagOf(t, subnets.Get(ctx, c, "web").Result))
	assert.NotContains(t, r.nb.Routes(bgpRouter), vm)
}

func TestGophercloudListsInPages(t *testing.T) {
	c := newRig(t).client(t)
	pages := func(opts subnets.ListOpts) (ids [][]string) {
		require.NoError(t, subnets.List(c, opts).EachPage(t.Context(), func(_ context.Context, page pagination.Page) (bool, error) {
			list, err := subnets.ExtractSubnets(page)
			var onPage []string
			for _, s := range list {
				onPage = append(onPage, s.ID)
			}
			ids = append(ids, onPage)
			return true, err
		}))
		return ids
	}
	assert.Equal(t, [][]string{{"app", "v6", "web", "wide"}}, pages(subnets.ListOpts{}))
	assert.Equal(t, [][]string{{"app", "web"}, {"wide"}}, pages(subnets.ListOpts{IPVersion: 4, Limit: 2}))
	assert.Equal(t, [][]string{{"web"}}, pages(subnets.ListOpts{Name: "my-subnet", ProjectID: "alpha"}))
}

func TestGophercloudFindsTheExtension(t *testing.T) {
	c := newRig(t).client(t)
	one, err := extensions.Get(t.Context(), c, "ovn-bgp").Extract()
	require.NoError(t, err)
	assert.Equal(t, "ovn-bgp", one.Alias)

	page, err := extensions.List(c).AllPages(t.Context())
	require.NoError(t, err)
	all, err := extensions.ExtractExtensions(page)
	require.NoError(t, err)
	assert.Equal(t, []extensions.Extension{{Extension: *one}}, all)
}
