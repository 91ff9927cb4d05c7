package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Trace waits for northd, and returns ovn-trace's summary for a UDP packet from far away to
// dst. The packet enters a router at its port with the address gateway. If it arrives, the
// summary has output("PORT").
func (o *OVN) Trace(t testing.TB, router string, gateway, dst netip.Addr) string {
	t.Helper()
	o.Sync(t)
	results := o.transact(t, o.nb,
		wire.Select(wire.Router, []string{"ports"}, wire.Equal("name", router)),
		wire.Select(wire.RouterPort, []string{"name", "mac", "networks"}))
	ip, src := "ip4", "198.18.0.1"
	if dst.Is6() {
		ip, src = "ip6", "2001:2::1"
	}
	ports := wire.ByUUID(results[1])
	for _, row := range wire.Rows(results[0]) {
		for _, uuid := range row.Strings("ports") {
			port := ports[uuid]
			if slices.ContainsFunc(wire.ParsePrefixes(port.Strings("networks")), func(p netip.Prefix) bool { return p.Addr() == gateway }) {
				packet := fmt.Sprintf("inport == %q && eth.dst == %s && %s.src == %s && %[3]s.dst == %[5]v && ip.ttl == 64 && udp",
					port.String("name"), port.String("mac"), ip, src, dst)
				return o.box.run(t, "ovn-trace", "--db="+o.SB, "--minimal", "--ct=new", router, packet)
			}
		}
	}
	t.Fatalf("router %q has no port with the address %v", router, gateway)
	return ""
}
