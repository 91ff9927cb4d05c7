package desired

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// An uplink is a port of the BGP router that is bound to one chassis, on a switch of its
// own. The binding makes that chassis's ovn-controller fill the kernel table for FRR.
//
// Each peer is the next hop of a default route, and OVN would spread what VMs send over
// all of those, on every chassis. So a policy for each chassis sends it to that chassis's
// own peers. If BFD finds all of them down, OVN skips the policy, and the default routes
// take the traffic out through the other chassis.

// BFD declares a peer down after BFDMisses packets in a row fail to come, BFDInterval
// milliseconds apart. A peer can ask for a longer interval.
const (
	BFDInterval = 300
	BFDMisses   = 3
)

const egressPriority = 10

// UplinkNames returns the names of an uplink's rows.
func UplinkNames(router string, u leak.Uplink) ledger.Interconnect {
	suffix := "-" + u.Chassis + "-" + u.PhysicalNetwork
	return ledger.NewInterconnect(router+"-uplink"+suffix, router+"-fabric"+suffix)
}

// An egress is where one chassis sends the traffic of one family.
type egress struct {
	port            string // any uplink of the chassis
	family          string // as a match names it
	peers, sessions []string
}

// uplinks asks for the uplinks, and for the policies on what enters by the provider ports.
func (l *layer) uplinks(providerPorts []string) {
	var egresses []*egress
	egressOf := map[[2]string]*egress{}
	for _, u := range l.After.Uplinks {
		names := UplinkNames(l.name, u)
		if l.mayUse(names) {
			l.uplinkPort(names, u)
		} else if !l.spare(names) {
			continue
		}
		for _, peer := range u.Peers {
			family, everywhere := "ip6", "::/0"
			if peer.Is4() {
				family, everywhere = "ip4", "0.0.0.0/0"
			}
			var session string
			if u.BFD {
				session = l.bfd(names.RouterPort, peer)
			}
			l.put(diff.Row{Table: wire.StaticRoute, Parent: l.routerUUID, Columns: nb.Columns{
				"ip_prefix": nb.Set(everywhere), "nexthop": nb.Set(peer.String()), "output_port": nb.Set(names.RouterPort),
				"bfd": nb.Set(session), "policy": nil, "route_table": nil,
			}})
			e := egressOf[[2]string{u.Chassis, family}]
			if e == nil {
				e = &egress{port: names.RouterPort, family: family}
				egressOf[[2]string{u.Chassis, family}], egresses = e, append(egresses, e)
			}
			e.peers, e.sessions = append(e.peers, peer.String()), append(e.sessions, session)
		}
	}
	for _, e := range egresses {
		l.put(diff.Row{Table: wire.Policy, Parent: l.routerUUID, Columns: nb.Columns{
			"match":    nb.Set(fmt.Sprintf("inport == {%s} && %s && is_chassis_resident(%s)", quoted(providerPorts...), e.family, quoted("cr-"+e.port))),
			"priority": nb.Number(egressPriority), "action": nb.Set("reroute"), "nexthops": nb.Set(e.peers...), "bfd_sessions": nb.Set(e.sessions...),
		}})
	}
}

func (l *layer) uplinkPort(names ledger.Interconnect, u leak.Uplink) {
	l.plug(names, l.physicalSwitch(names, u.PhysicalNetwork, u.VLAN), diff.Row{
		Columns: nb.Columns{
			"mac": nb.Set(u.MAC), "networks": nb.Set(texts(u.Addresses)...), "enabled": nil, "ha_chassis_group": nil,
			"options": nb.Value{{Key: nb.OptRedistribute}}, // an empty list, whatever the router's is
		},
		Children: []diff.Row{{Table: wire.GatewayChassis, Columns: nb.Columns{
			"name": nb.Set(names.RouterPort), "chassis_name": nb.Set(u.Chassis), "priority": nb.Number(1),
		}}},
	})
}

// bfd asks for a BFD session, and returns its UUID. The schema allows one for each port
// and peer, so one that someone else has made is used as it is.
func (l *layer) bfd(port string, peer netip.Addr) (uuid string) {
	for _, session := range l.Rows.SessionsOn(port) {
		if session.Text("dst_ip") == peer.String() && !l.Rows.InBase(session) {
			return session.UUID()
		}
	}
	return l.put(diff.Row{Table: wire.BFD, Columns: nb.Columns{
		"logical_port": nb.Set(port), "dst_ip": nb.Set(peer.String()),
		"min_tx": nb.Number(BFDInterval), "min_rx": nb.Number(BFDInterval), "detect_mult": nb.Number(BFDMisses),
	}})
}

// northd crashes on a BFD session whose port does not exist, and again at each restart.
// So no session may outlast its port, even one that is someone else's.

func (l *layer) removeTheirSessions(port string) {
	l.txn.Converge(diff.Group{Have: slices.DeleteFunc(l.Rows.SessionsOn(port), l.Rows.InBase)})
}

func (l *layer) removeSessionsWithoutPorts() {
	theirs := func(session *nb.Row) bool { return !l.Rows.InBase(session) }
	l.txn.Converge(diff.Group{Have: slices.DeleteFunc(l.Rows.SessionsWithoutPorts(), theirs), Mark: baseMark})
}

// quoted returns names as strings of OVN's match language, which are those of JSON.
func quoted(names ...string) string {
	list, _ := json.Marshal(names) // strings cannot fail
	return strings.Trim(string(list), "[]")
}
