package dataplane

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// vswitch is a real database with the provider bridge br-ex. It counts the hop's writes.
type vswitch struct {
	t      *testing.T
	db     *lab.SwitchDatabase
	conn   *ovsclient.Conn
	writes int
}

func startSwitch(t *testing.T) *vswitch {
	s := &vswitch{t: t, db: lab.StartSwitchDatabase(t)}
	s.ctl(`add-br br-ex -- set Open_vSwitch . external_ids:ovn-bridge-mappings="other:br-other,physnet1:br-ex"
		-- add-port br-ex to-br-int -- set Interface to-br-int type=patch -- set Port to-br-int external_ids:ovn-localnet-port=uplink`)
	var err error
	s.conn, err = ovsclient.Dial(t.Context(), ovsclient.Options{Address: s.db.Address, Database: "Open_vSwitch"})
	require.NoError(t, err)
	t.Cleanup(s.conn.Close)
	return s
}

func (s *vswitch) ctl(command string) string {
	return strings.Join(strings.Fields(s.db.VSCtl(s.t, strings.Fields(command)...)), " ")
}

func (s *vswitch) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	if slices.ContainsFunc(ops, func(op ovsdb.Operation) bool { return op.Op != ovsdb.OperationSelect }) {
		s.writes++
	}
	return s.conn.Transact(ctx, ops...)
}

// tend returns the VLANs that flood, and the port's tag, MAC and MTU. A second pass must write nothing.
func (s *vswitch) tend(c Config, mtu int) string {
	s.t.Helper()
	require.NoError(s.t, c.tendPort(s.t.Context(), s, mtu))
	writes := s.writes
	require.NoError(s.t, c.tendPort(s.t.Context(), s, mtu))
	require.Equal(s.t, writes, s.writes)
	require.Equal(s.t, "br-ex internal", s.ctl("port-to-br ovnleak100 -- get Interface ovnleak100 type"))
	return s.ctl("get Bridge br-ex flood_vlans -- get Port ovnleak100 tag -- get Interface ovnleak100 mac mtu_request")
}

func TestThePortFollowsTheConfiguration(t *testing.T) {
	s, c := startSwitch(t), sampleConfig()
	s.ctl("set Bridge br-ex flood_vlans=7")
	assert.Equal(t, `[0, 7] [] "0e:6f:6c:00:00:64" 1500`, s.tend(c, 1400))
	c.VLAN = 204
	assert.Equal(t, `[7, 204] 204 "0e:6f:6c:00:00:64" 9000`, s.tend(c, 9000))
	s.ctl("clear Bridge br-ex flood_vlans -- del-port ovnleak100 -- set Bridge br-ex flood_vlans=7")
	assert.Equal(t, `[7, 204] 204 "0e:6f:6c:00:00:64" 9000`, s.tend(c, 9000), "what is removed comes back")
	c.VLAN = 7
	assert.Equal(t, `[7] 7 "0e:6f:6c:00:00:64" 1500`, s.tend(c, 1500))
	c.InboundOnly, c.Gateways = true, nil
	assert.Equal(t, `[7] 7 [] 1500`, s.tend(c, 1500), "someone else turned that VLAN's learning off")
}

func TestAWireIsRefusedOnlyIfItCarriesTheProviderNetwork(t *testing.T) {
	s := startSwitch(t)
	for settings, refusedVLANs := range map[string][]uint16{
		"":           {0, 7, 8},
		"tag=7":      {7},
		"trunks=8":   {8},
		"trunks=0,8": {0, 8},
		"tag=7 trunks=8 vlan_mode=native-untagged": {7, 8},
		"tag=7 vlan_mode=native-tagged":            {0, 7, 8},
		"tag=7 trunks=8 vlan_mode=trunk":           {8},
		"-- set Interface eth1 type=dpdk":          {0, 7, 8},
		"-- set Interface eth1 type=patch":         {0, 7, 8},
		"-- set Interface eth1 type=internal":      {},
	} {
		s.ctl("--if-exists del-port eth1 -- add-port br-ex eth1 " + settings)
		for _, vlan := range []uint16{0, 7, 8} {
			c, writes := sampleConfig(), s.writes
			c.VLAN = vlan
			if err := c.tendPort(t.Context(), s, 1500); slices.Contains(refusedVLANs, vlan) {
				require.ErrorIs(t, err, ErrRefused, "%s, VLAN %d", settings, vlan)
				require.Equal(t, writes, s.writes)
			} else {
				require.NoError(t, err, "%s, VLAN %d", settings, vlan)
			}
			c.InboundOnly, c.Gateways = true, nil
			require.NoError(t, c.tendPort(t.Context(), s, 1500))
		}
	}
}

func TestThePortIsNotMadeInTheWrongPlace(t *testing.T) {
	s, c := startSwitch(t), sampleConfig()
	tend := func(bridge string) error { c.Bridge = bridge; return c.tendPort(t.Context(), s, 1500) }
	require.ErrorContains(t, tend("br-other"), `no bridge "br-other"`)
	s.ctl("add-br br-other -- add-br ex")
	require.ErrorContains(t, tend("ex"), "ovn-bridge-mappings does not name")
	s.ctl("add-port br-ex ovnleak100 -- set Interface ovnleak100 type=internal")
	require.ErrorIs(t, tend("br-ex"), ErrRefused, "it lacks our mark")
	assert.Zero(t, s.writes)

	s.ctl("del-port ovnleak100")
	require.NoError(t, tend("br-ex"))
	require.ErrorContains(t, tend("br-other"), "ovs-vsctl del-port ovnleak100")
	s.ctl("set Interface ovnleak100 error=busy")
	require.ErrorContains(t, tend("br-ex"), "cannot make port ovnleak100: busy")
	s.conn.Close()
	require.ErrorIs(t, tend("br-ex"), errNoAnswer)
}
