package lab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Chassis is ovn-controller and Open vSwitch in a namespace. Packets are
// switched in user space, so it needs no kernel module, not even for tunnels.
type Chassis struct {
	*Namespace
	Name string // its system-id

	ovn        *OVN
	box        *sandbox
	killSwitch func()
}

// ChassisOptions say what [OVN.StartChassis] starts.
type ChassisOptions struct {
	Name string

	// Physnets are physical networks. Each gets a bridge of the same name.
	Physnets []string

	// Tunnel is the address at which its tunnels end, with the length of its
	// network. The bridge [Underlay] holds it. A lone chassis needs none.
	Tunnel netip.Prefix
}

// Underlay is the bridge by which a chassis's tunnels leave. Give it an
// interface with [Chassis.Cable].
const Underlay = "underlay"

// StartChassis starts a chassis, and returns once it has caught up with o.
func (o *OVN) StartChassis(t testing.TB, opts ChassisOptions) *Chassis {
	t.Helper()
	c := &Chassis{Namespace: NewNamespace(t), Name: opts.Name, ovn: o}
	c.box = c.newSandbox(t)
	if _, err := os.Stat("/dev/net/tun"); err != nil { // a bridge's own interface is a tap
		need(t, fmt.Errorf("%w: %w", errNotAllowed, err))
	}

	// With their default names, the programs find each other's files.
	socket := c.box.path("db.sock")
	c.box.run(t, "ovsdb-tool", "create", "conf.db", vswitchSchema(t))
	c.box.daemon(t, "conf", "ovsdb-server", "--remote=punix:"+socket, "conf.db")
	c.box.await(t, "Open vSwitch's database", listening(socket))
	var mappings []string
	for _, physnet := range opts.Physnets {
		mappings = append(mappings, physnet+":"+physnet)
	}
	c.VSCtl(t, "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
		"external_ids:system-id="+c.Name,
		"external_ids:ovn-remote="+o.SB,
		"external_ids:ovn-encap-type=geneve",
		"external_ids:ovn-encap-ip="+cmp.Or(opts.Tunnel.Addr(), netip.MustParseAddr("127.0.0.1")).String(),
		"external_ids:ovn-bridge-datapath-type=netdev",
		fmt.Sprintf("external_ids:ovn-bridge-mappings=%q", strings.Join(mappings, ",")))

	c.startSwitch(t)
	for _, physnet := range opts.Physnets {
		c.AddBridge(t, physnet)
	}
	if opts.Tunnel.IsValid() {
		c.AddBridge(t, Underlay)
		c.IP(t, "link set %s up", Underlay)
		c.IP(t, "address add %v dev %s", opts.Tunnel, Underlay)
	}
	c.box.daemon(t, "controller", "ovn-controller", "unix:"+socket)
	o.SBCtl(t, "wait-until", "Chassis_Private", c.Name)
	c.Sync(t)
	return c
}

func (c *Chassis) startSwitch(t testing.TB) {
	t.Helper()
	c.killSwitch = c.box.daemon(t, "vswitchd", "ovs-vswitchd", "--disable-system", "--pidfile")
}

// RestartSwitch kills ovs-vswitchd and starts it again. It returns once the bridges
// are back, which is before ovn-controller has given them their flows.
func (c *Chassis) RestartSwitch(t testing.TB) {
	t.Helper()
	c.killSwitch()
	c.startSwitch(t)
	c.VSCtl(t, "set", "Open_vSwitch", ".", "external_ids:started="+fmt.Sprint(time.Now().UnixNano())) // any change waits for the daemon
}

// OVS returns the address of the chassis's Open vSwitch database.
func (c *Chassis) OVS() string { return "unix:" + c.box.path("db.sock") }

// AddBridge adds a bridge with a MAC address of its own. Left to itself, a
// bridge takes that of one of its interfaces.
func (c *Chassis) AddBridge(t testing.TB, name string) {
	t.Helper()
	c.VSCtl(t, "add-br", name, "--", "set", "Bridge", name, "datapath_type=netdev", "other_config:hwaddr="+MAC(c.Name+" "+name))
}

// MAC returns a locally administered MAC address that depends only on name.
func MAC(name string) string {
	sum := sha256.Sum256([]byte(name))
	return net.HardwareAddr(append([]byte{2}, sum[:5]...)).String()
}

// Cable joins a bridge to a new interface of peer. The bridge's end is the port
// [NIC] of that bridge.
func (c *Chassis) Cable(t testing.TB, bridge string, peer *Namespace, peerName string) {
	t.Helper()
	c.Wire(t, NIC(bridge), peer, peerName)
	c.VSCtl(t, "add-port", bridge, NIC(bridge))
}

// Wire joins a new interface, which is meant for a bridge, to a new one of peer.
func (c *Chassis) Wire(t testing.TB, nic string, peer *Namespace, peerName string) {
	t.Helper()
	c.Connect(t, nic, peer, peerName)
	// The kernel still sees what arrives here, and must leave it to the bridge.
	c.Sysctl(t, "ipv6/conf/"+nic+"/disable_ipv6", "1")
	c.IP(t, "link set %s arp off", nic)
}

// NIC returns the name of the port that [Chassis.Cable] adds to a bridge.
func NIC(bridge string) string { return bridge + "-nic" }

// SetFlows replaces the OpenFlow rules of a bridge.
func (c *Chassis) SetFlows(t testing.TB, bridge string, flows ...string) {
	t.Helper()
	file := c.box.path(bridge + ".flows")
	if err := os.WriteFile(file, []byte(strings.Join(flows, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.box.run(t, "ovs-ofctl", "replace-flows", bridge, file)
}

// Patch waits until ovn-controller has joined a localnet port to its bridge, and
// returns the OpenFlow number of the patch port on that bridge.
func (c *Chassis) Patch(t testing.TB, localnet string) string {
	t.Helper()
	name := "patch-" + localnet + "-to-br-int"
	c.VSCtl(t, "wait-until", "Interface", name, "ofport>0")
	return c.VSCtl(t, "get", "Interface", name, "ofport")
}

// Freeze stops the chassis's daemons without warning to anyone, as when a
// machine hangs. Its links stay up. [Chassis.Sync] on any chassis would now wait
// in vain.
func (c *Chassis) Freeze(t testing.TB) {
	t.Helper()
	c.box.signal(t, stopSignal)
}

// Thaw undoes [Chassis.Freeze].
func (c *Chassis) Thaw(t testing.TB) {
	t.Helper()
	c.box.signal(t, continueSignal)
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
