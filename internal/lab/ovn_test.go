package lab_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ovnleak/ovnleak/internal/lab"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAdvertisedFollowsTheNorthboundDatabase(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	nbctl := func(command string) string { return ovn.NBCtl(t, strings.Fields(command)...) }
	assert.Contains(t, nbctl("get NB_Global . options:northd_internal_version"), ovn.Version)
	assert.Empty(t, ovn.Advertised(t, "a"))

	for _, r := range []string{"a", "b"} {
		nbctl("lr-add " + r + " -- set Logical_Router " + r + " options:dynamic-routing=true options:dynamic-routing-redistribute=static")
		nbctl("lrp-add " + r + " " + r + "-port 02:00:00:00:00:01 192.0.2.1/24")
	}
	nbctl("lr-route-add a 10.10.0.0/24 192.0.2.9 -- lr-route-add a 10.9.0.7 192.0.2.9 -- lr-route-add b 10.2.0.0/24 192.0.2.9")
	// The same prefix by the same port would stall the northd of OVN 25.03.0.
	nbctl("lrp-add a a-other 02:00:00:00:00:02 198.51.100.1/24 -- --ecmp lr-route-add a 10.10.0.0/24 198.51.100.8")
	assert.Equal(t, []netip.Prefix{netip.MustParsePrefix("10.9.0.7/32"), netip.MustParsePrefix("10.10.0.0/24")}, ovn.Advertised(t, "a"))
	assert.Contains(t, ovn.SBCtl(t, "list", "Advertised_Route"), "10.2.0.0/24")

	nbctl("lr-route-del a")
	assert.Empty(t, ovn.Advertised(t, "a"))
}

func TestDumpShowsEveryChangeButNorthds(t *testing.T) {
	cloud := lab.NeutronCloud(t)
	ovn := lab.Start(t, lab.Options{Load: cloud})
	nb := ovn.Client(t)
	before := lab.Dump(t, nb)
	assert.Equal(t, len(cloud), len(before))

	ovn.Sync(t)
	assert.Empty(t, cmp.Diff(before, lab.Dump(t, nb)))

	ovn.NBCtl(t, "set", "Logical_Router", "bgp-lr-main", "external_ids:k=v")
	assert.NotEmpty(t, cmp.Diff(before, lab.Dump(t, nb)))
	ovn.NBCtl(t, "clear", "Logical_Router", "bgp-lr-main", "external_ids")
	assert.Empty(t, cmp.Diff(before, lab.Dump(t, nb)))
}

func TestNoNorthdLeavesTheDatabasesAlone(t *testing.T) {
	ovn := lab.Start(t, lab.Options{NoNorthd: true})
	assert.Equal(t, "{}", ovn.NBCtl(t, "get", "NB_Global", ".", "options"))
	assert.Empty(t, lab.Dump(t, ovn.SBClient(t)))
}

func TestNothingOutlivesTheTest(t *testing.T) {
	lab.Tool(t, "ovn-northd")
	var (
		dir  string
		conn net.Conn
	)
	require.True(t, t.Run("start", func(t *testing.T) {
		ovn := lab.Start(t, lab.Options{})
		var err error
		conn, err = net.Dial("unix", strings.TrimPrefix(ovn.NB, "unix:"))
		require.NoError(t, err)
		dir = ovn.Dir
	}))
	defer conn.Close()
	assert.NoDirExists(t, dir)
	_, err := conn.Write([]byte("{"))
	assert.Error(t, err, "the server is still running")
}
