package walk

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// This file adds what only the Southbound database knows. Without it, each function
// says what the Northbound rows call for.

// routesIn returns the prefixes of the BGP router's rows in a Southbound table.
func (j *journey) routesIn(table string) (prefixes []netip.Prefix) {
	datapaths, _ := j.Southbound.ask(wire.Select("Datapath_Binding", []string{"external_ids"}, wire.Includes("external_ids", wire.Pair("name", j.bgp.Name))))
	for _, datapath := range datapaths {
		routes, _ := j.Southbound.ask(wire.Select(table, []string{"ip_prefix"}, wire.Equal("datapath", ovsdb.UUID{GoUUID: datapath.UUID()})))
		for _, route := range nb.As[nb.Route](routes) {
			prefixes = append(prefixes, route.Prefix())
		}
	}
	return prefixes
}

// advertised returns the hop for a prefix that the rows advertise. In hosts mode, a subnet needs some host route.
func (j *journey) advertised(prefix netip.Prefix) trail {
	if j.Southbound == nil {
		return j.note(leak.HopOK, "advertisement", prefix.String(), "the BGP router should advertise it, in %v mode", j.world.Settings.Advertise)
	}
	routes := j.routesIn("Advertised_Route")
	routes = slices.DeleteFunc(routes, func(p netip.Prefix) bool {
		return p != prefix && (j.world.Settings.Advertise != leak.Hosts || !nb.Covers(prefix, p))
	})
	if len(routes) == 0 {
		return j.drops(fault{
			kind: "advertisement", name: prefix.String(), code: leak.NotAdvertised,
			problem: fmt.Sprintf("OVN does not advertise %v, though the rows call for it", prefix), remedy: "check that ovn-northd is running, and its log",
		})
	}
	return j.note(leak.HopOK, "advertisement", prefix.String(), "OVN advertises it, and each chassis's BGP daemon must pass it on")
}

// learnedRoute returns a route to the client that the BGP router has learned from the fabric.
func (j *journey) learnedRoute() netip.Prefix {
	routes := j.routesIn("Learned_Route")
	if i := slices.IndexFunc(routes, j.client.Overlaps); i >= 0 {
		return routes[i]
	}
	return netip.Prefix{}
}

// chassisOf returns the chassis that has claimed a port, or "".
func (j *journey) chassisOf(port string) string {
	bindings, _ := j.Southbound.ask(wire.Select("Port_Binding", []string{"chassis"}, wire.Equal("logical_port", port)))
	if len(bindings) == 0 || bindings[0].Text("chassis") == "" {
		return ""
	}
	chassis, _ := j.Southbound.ask(wire.Select("Chassis", []string{"name", "hostname"}, wire.Is(bindings[0].Text("chassis"))))
	if len(chassis) == 0 {
		return ""
	}
	return cmp.Or(chassis[0].Text("hostname"), chassis[0].Name())
}

// boundAs returns the hop for a port that some chassis must claim under the name of its binding.
func (j *journey) boundAs(binding, kind, name, detail, remedy string) trail {
	if j.Southbound == nil {
		return j.note(leak.HopOK, kind, name, "%s", detail)
	}
	if chassis := j.chassisOf(binding); chassis != "" {
		return j.note(leak.HopOK, kind, name, "%s, bound on %q", detail, chassis)
	}
	return j.drops(fault{kind: kind, name: name, code: leak.NotBound, problem: fmt.Sprintf("no chassis has claimed port %q", name), remedy: remedy})
}

const checkControllers = "check that ovn-controller runs on its chassis, and that their tunnels are up"

func (j *journey) bound(kind string, port nb.RouterPort, format string, args ...any) trail {
	if !j.Narrate {
		return nil
	}
	return j.boundAs("cr-"+port.Name(), kind, port.Name(), fmt.Sprintf(format, args...), checkControllers)
}

// boundUplinks returns the hop for uplinks, of which one that is bound is enough.
func (j *journey) boundUplinks(ports []nb.RouterPort) trail {
	bound := slices.DeleteFunc(slices.Clone(ports), func(p nb.RouterPort) bool { return len(j.rows.Chassis(p)) > 0 && j.chassisOf("cr-"+p.Name()) == "" })
	first := append(bound, ports[0])[0]
	if len(j.rows.Chassis(first)) == 0 {
		return j.note(leak.HopOK, "uplink", first.Name(), "one of %d, and on every chassis", len(ports))
	}
	return j.bound("uplink", first, "one of %d, of which %d are bound", len(ports), len(bound))
}

func (j *journey) boundWorkload(port nb.SwitchPort, role string) trail {
	if port.Type() == "localport" || port.Type() == "router" { // these are on every chassis
		return j.note(leak.HopOK, "port", port.Name(), "it %s", role)
	}
	return j.boundAs(port.Name(), "port", port.Name(), "it "+role, "start its workload, and check ovn-controller on its chassis")
}
