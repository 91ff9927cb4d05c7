package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Chassis is ovn-controller and Open vSwitch in a namespace. Packets are
// switched in user space, so it needs no kernel module. It has no tunnel to
// another chassis.
type Chassis struct {
	*Namespace

	ovn *OVN
	box *sandbox
}

// StartChassis starts a chassis, and returns once it has caught up with o. Each
// physical network gets a bridge of the same name.
func (o *OVN) StartChassis(t testing.TB, name string, physnets ...string) *Chassis {
	t.Helper()
	c := &Chassis{Namespace: NewNamespace(t), ovn: o}
	c.box = c.newSandbox(t)
	if _, err := os.Stat("/dev/net/tun"); err != nil { // a bridge's own interface is a tap
		need(t, fmt.Errorf("%w: %w", errNotAllowed, err))
	}

	// With their default names, the programs find each other's files.
	socket := c.box.path("db.sock")
	c.box.run(t, "ovsdb-tool", "create", "conf.db", vswitchSchema(t))
	c.box.daemon(t, "conf", "ovsdb-server", "--remote=punix:"+socket, "conf.db")
	c.box.await(t, "Open vSwitch's database", listening(socket))
	var mappings string
	for _, physnet := range physnets {
		mappings += "," + physnet + ":" + physnet
	}
	c.VSCtl(t, "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
		"external_ids:system-id="+name,
		"external_ids:ovn-remote="+o.SB,
		"external_ids:ovn-encap-type=geneve",
		"external_ids:ovn-encap-ip=127.0.0.1",
		"external_ids:ovn-bridge-datapath-type=netdev",
		fmt.Sprintf("external_ids:ovn-bridge-mappings=%q", strings.TrimPrefix(mappings, ",")))

	c.box.daemon(t, "vswitchd", "ovs-vswitchd", "--disable-system", "--pidfile")
	for i, physnet := range physnets {
		// Left to itself, a bridge takes the MAC of one of its interfaces.
		c.VSCtl(t, "add-br", physnet, "--", "set", "Bridge", physnet, "datapath_type=netdev",
			fmt.Sprintf("other_config:hwaddr=02:00:00:00:00:%02x", i+1))
	}
	c.box.daemon(t, "controller", "ovn-controller", "unix:"+socket)
	o.SBCtl(t, "wait-until", "Chassis_Private", name)
	c.Sync(t)
	return c
}

func vswitchSchema(t testing.TB) string {
	t.Helper()
	prefix := filepath.Dir(filepath.Dir(Tool(t, "ovs-vswitchd")))
	if prefix == "/" {
		prefix = "/usr"
	}
	return filepath.Join(prefix, "share", "openvswitch", "vswitch.ovsschema")
}

// VSCtl runs ovs-vsctl, and returns its output without the last newline.
func (c *Chassis) VSCtl(t testing.TB, args ...string) string {
	t.Helper()
	return c.box.run(t, "ovs-vsctl", args...)
}

// Plug gives vm the interface eth0, and returns once OVN has bound the switch
// port of that name to it. The name must also do for an interface.
func (c *Chassis) Plug(t testing.TB, port string, vm *Namespace) {
	t.Helper()
	c.Connect(t, port, vm, "eth0")
	c.VSCtl(t, "add-port", "br-int", port, "--", "set", "Interface", port, "external_ids:iface-id="+port)
	c.ovn.NBCtl(t, "wait-until", "Logical_Switch_Port", port, "up=true")
}

// Unplug undoes [Chassis.Plug].
func (c *Chassis) Unplug(t testing.TB, port string) {
	t.Helper()
	c.VSCtl(t, "del-port", port)
	c.IP(t, "link delete %s", port)
}

// Sync waits until packets meet everything committed to the Northbound database.
func (c *Chassis) Sync(t testing.TB) {
	t.Helper()
	c.ovn.NBCtl(t, "--wait=hv", "sync")
	// Cached flows outlive the rules that they came from for a moment.
	c.box.run(t, "ovs-appctl", "revalidator/purge")
}
