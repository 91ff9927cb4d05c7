package audit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

var s6 = nbtest.Subnet("S6", "2001:db8:1::/64", "N", "R", "2001:db8::10")

// newCloud returns the small cloud, whose tenants send their replies to a physical router.
func newCloud(t *testing.T) *nbtest.Cloud {
	c := nbtest.New(t)
	for _, router := range []string{"R", "R2"} {
		c.Route(router, "128.0.0.0/1", "203.0.113.254")
	}
	c.Route("R", "2000::/3", "2001:db8::fe")
	return c
}

func leakWith(t *testing.T, c *nbtest.Cloud, settings leak.Settings, subnets ...leak.Subnet) {
	draft := planner.Load(c.Snapshot()).Draft("owner", time.Now())
	require.NoError(t, draft.Apply(func(s *leak.Settings) { *s = settings }, subnets))
	c.Do(draft.Plan().Operations()...)
}

func findings(c *nbtest.Cloud) (found []string) {
	for _, f := range audit.New(planner.Load(c.Snapshot()), time.Now()).Findings(nil) {
		found = append(found, fmt.Sprint(f.Severity, " ", f.Code))
	}
	return found
}

func distributedFloatingIP(c *nbtest.Cloud) {
	c.FloatingIP("R", "203.0.113.50", "10.0.1.5")
	nat := c.Snapshot().Table(wire.NAT)[0]
	c.Set(nat, "external_mac", "0a:00:00:00:00:50")
	c.Set(nat, "logical_port", "P")
}

func TestEachFaultOfAHandoffIsOneFinding(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*nbtest.Cloud)
		want  []string
	}{
		"nothing":       {func(*nbtest.Cloud) {}, nil},
		"other chassis": {func(c *nbtest.Cloud) { c.Bind("R-gw", "b", "a") }, []string{"broken HandoffOutOfStep"}},
		"another MAC":   {func(c *nbtest.Cloud) { c.Set(c.Row(wire.RouterPort, "R-gw"), "mac", "0a:00:00:00:00:01") }, []string{"broken HandoffOutOfStep"}},
		"no gateway":    {func(c *nbtest.Cloud) { c.SetGateway("R") }, []string{"broken GatewayLost"}},
		"another tenant has its address, and gets no traffic": {func(c *nbtest.Cloud) {
			c.SetGateway("R")
			c.SetGateway("R2", "203.0.113.10/24")
		}, []string{"broken GatewayLost"}},
		"the option is wiped": {func(c *nbtest.Cloud) {
			c.SetKey(c.Row(wire.Router, nbtest.Router), "options", "dynamic_neigh_routers", "")
		}, []string{"warning RowAltered"}},
		"the pin is wiped":          {func(c *nbtest.Cloud) { c.Set(c.Row(wire.StaticRoute, "0.0.0.0/0"), "output_port") }, []string{"broken RowMissing"}},
		"our route says dst-ip":     {func(c *nbtest.Cloud) { c.Set(c.Row(wire.StaticRoute, "10.0.1.0/24"), "policy", "dst-ip") }, nil},
		"our route says src-ip":     {func(c *nbtest.Cloud) { c.Set(c.Row(wire.StaticRoute, "10.0.1.0/24"), "policy", "src-ip") }, []string{"critical RowAltered"}},
		"a central floating IP":     {func(c *nbtest.Cloud) { c.FloatingIP("R", "203.0.113.50", "10.0.1.5") }, nil},
		"a distributed floating IP": {distributedFloatingIP, []string{"warning DistributedFloatingIP"}},
	} {
		c := newCloud(t)
		c.Spread()
		leakWith(t, c, leak.Settings{Advertise: leak.Prefixes}, nbtest.S)
		tc.spoil(c)
		assert.Equal(t, tc.want, findings(c), name)
	}
}

func TestProviderDeliveryIsReportedOnceTheCloudHasSeveralChassis(t *testing.T) {
	for name, tc := range map[string]struct {
		delivery leak.Delivery
		upgraded bool
		want     string
	}{
		"auto":     {0, false, "^broken ProviderDelivery: .*run a repair"},
		"upgraded": {0, true, "^broken ProviderDelivery: .*set delivery to auto"},
		"chosen":   {leak.DeliveryProvider, false, "^warning ProviderDelivery: .*set delivery to auto"},
	} {
		c := newCloud(t)
		distributedFloatingIP(c)
		leakWith(t, c, leak.Settings{Delivery: tc.delivery, Advertise: leak.Prefixes}, nbtest.S, nbtest.S2)
		require.Empty(t, findings(c), name)
		if tc.upgraded {
			c.SetKey(c.Row(wire.AddressSet, ledger.Name(nbtest.Router)), "external_ids", ledger.KeyDefaultDelivery, "")
		}
		c.Uplink(nbtest.Router, "a", "b")
		assert.Len(t, findings(c), 2, "%s: that and the floating IP", name)
		assert.Regexp(t, tc.want, audit.New(planner.Load(c.Snapshot()), time.Now()).Findings(nil)[0].String(), name)
	}
}

func TestOnlyIPv6ByTheProviderPortNeedsNeighboursToAge(t *testing.T) {
	c := newCloud(t)
	age := func(seconds string) { c.SetKey(c.Row(wire.Router, nbtest.Router), "options", nb.OptMACAge, seconds) }
	age("0")
	leakWith(t, c, leak.Settings{Advertise: leak.Prefixes}, nbtest.S)
	assert.Empty(t, findings(c))
	leakWith(t, c, leak.Settings{Advertise: leak.Prefixes}, s6)
	assert.Equal(t, []string{"warning NeighbourAgeing"}, findings(c))
	age("300")
	assert.Empty(t, findings(c))
	age("0")
	leakWith(t, c, leak.Settings{Advertise: leak.Prefixes, Delivery: leak.DeliveryHandoff}, s6)
	assert.Empty(t, findings(c))
}

func TestAGatewayOnAnotherSegmentIsNamedAsTheCause(t *testing.T) {
	c := newCloud(t)
	leakWith(t, c, leak.Settings{Advertise: leak.Prefixes}, nbtest.S)
	c.SetKey(c.Row(wire.SwitchPort, "public-localnet"), "options", "network_name", "physnet2")
	assert.Equal(t, []string{"broken NoProvider"}, findings(c))
}
