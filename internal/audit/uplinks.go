package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// UplinkState is what the Southbound database says of an uplink. It knows nothing of BGP.
type UplinkState string

// The states, each of which rules out those before it.
const (
	NoChassis       UplinkState = "NoChassis"       // no ovn-controller has registered under that name
	NoBridgeMapping UplinkState = "NoBridgeMapping" // the chassis is not on the physical network
	NotBound        UplinkState = "NotBound"        // the chassis has not claimed the port
	PeerDown        UplinkState = "PeerDown"        // BFD has no answer from some peer
	Up              UplinkState = "Up"
)

// UplinkStatus is an uplink, and how it is.
type UplinkStatus struct {
	leak.Uplink
	State   UplinkState
	Problem string // with its remedy, unless it is up
}

// UplinkQuery returns the selects on the Southbound database whose results [Uplinks] takes.
func UplinkQuery() []ovsdb.Operation {
	return []ovsdb.Operation{
		wire.Select("Chassis", []string{"name", "other_config"}),
		wire.Select("Port_Binding", []string{"logical_port", "chassis"}, wire.Equal("type", "chassisredirect")),
		wire.Select("BFD", []string{"logical_port", "dst_ip"}, wire.Equal("status", "up")),
	}
}

// Uplinks returns the status of a BGP router's uplinks.
func Uplinks(router string, uplinks []leak.Uplink, southbound []ovsdb.OperationResult) (statuses []UplinkStatus) {
	chassis, boundTo, answers := map[string]wire.Row{}, map[string]string{}, map[[2]string]bool{}
	for _, row := range wire.Rows(southbound[0]) {
		chassis[row.String("name")] = row
	}
	for _, row := range wire.Rows(southbound[1]) {
		boundTo[row.String("logical_port")] = row.String("chassis")
	}
	for _, row := range wire.Rows(southbound[2]) {
		answers[[2]string{row.String("logical_port"), row.String("dst_ip")}] = true
	}
	for _, u := range uplinks {
		port, c := desired.UplinkNames(router, u).RouterPort, chassis[u.Chassis]
		mappings := strings.Split(c.Key("other_config", "ovn-bridge-mappings"), ",")
		var silent []string
		for _, peer := range u.Peers {
			if u.BFD && !answers[[2]string{port, peer.String()}] {
				silent = append(silent, peer.String())
			}
		}
		s := UplinkStatus{Uplink: u, State: Up}
		switch {
		case c == nil:
			s.State, s.Problem = NoChassis, "no chassis has that system-id; start its ovn-controller, or have it leave and join under the right name"
		case !slices.ContainsFunc(mappings, func(m string) bool { return strings.HasPrefix(m, u.PhysicalNetwork+":") }):
			s.State, s.Problem = NoBridgeMapping, "its ovn-bridge-mappings lack that network; frr --chassis prints the settings"
		case boundTo["cr-"+port] != c.UUID():
			s.State, s.Problem = NotBound, "the chassis has not claimed it; run a repair, and check its ovn-controller and that its tunnels are up"
		case len(silent) > 0:
			s.State, s.Problem = PeerDown, fmt.Sprintf("BFD has no answer from %s; check the link, and that the peer runs BFD towards %v", strings.Join(silent, " or "), u.Addresses)
		}
		statuses = append(statuses, s)
	}
	return statuses
}

// UplinkFindings reports the uplinks that are not up.
func UplinkFindings(statuses []UplinkStatus) (findings finding.List) {
	severity := leak.Broken
	if slices.ContainsFunc(statuses, func(s UplinkStatus) bool { return s.State == Up }) {
		severity = leak.Warning
	}
	for _, s := range statuses {
		if s.State != Up {
			findings.Add(leak.UplinkDown, severity, "", "the uplink of chassis %q on %q is down: %s", s.Chassis, s.PhysicalNetwork, s.Problem)
		}
	}
	return findings
}
