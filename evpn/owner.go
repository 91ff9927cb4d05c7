package evpn

import "net/netip"

// Advertisement is a prefix that OVN advertises, and the ports that can own it.
type Advertisement struct {
	Destination netip.Prefix
	// Workloads is empty unless this is a distributed floating IP. More than one
	// means that several ports were given the same address.
	Workloads []Workload
	// Gateways are the ports whose chassis advertise it in OVN, the best first.
	Gateways []string
	// OtherGateway is the gateway port of another router on the same switch, if the
	// address is that router's and is translated there.
	OtherGateway string
}

// ByOwnGateway returns the advertisement with [Advertisement.OtherGateway], if it has one,
// as its only gateway. Where no wire joins the chassis, no other chassis can deliver it.
func (a Advertisement) ByOwnGateway() Advertisement {
	if a.OtherGateway != "" {
		a.Gateways = []string{a.OtherGateway}
	}
	return a
}

// Workload is the port behind a distributed floating IP.
type Workload struct {
	Port   string  // empty if the port does not exist
	Parent string  // the port that has claimed it, if it is virtual
	MAC    [6]byte // the floating IP's own; zero if OVN does not say
}

// Binding is where a port is. Where it is requested to be does not count.
type Binding struct {
	Chassis string // empty if it is unbound
	Up      bool
	Virtual bool
}

// Reason is why a route has its owner, or none. Reasons are stable.
type Reason string

// The reasons for an owner.
const (
	WorkloadBound Reason = "WorkloadBound" // the floating IP's port is bound there, and up
	GatewayBound  Reason = "GatewayBound"  // the advertising port is bound there
)

// The reasons for none.
const (
	WorkloadUnbound Reason = "WorkloadUnbound" // the floating IP's port is on no chassis
	WorkloadDown    Reason = "WorkloadDown"    // it is bound, and not up
	Unclaimed       Reason = "Unclaimed"       // it is virtual, and has no parent
	Ambiguous       Reason = "Ambiguous"       // several ports have this floating IP
	GatewayUnbound  Reason = "GatewayUnbound"  // no advertising port is on a chassis
)

// The reasons that only [Verdict.On] gives.
const (
	VNINotReady Reason = "VNINotReady" // this chassis would own it, but cannot take its traffic
	NotLocal    Reason = "NotLocal"    // its port is not on this chassis
)

// NoPath is an agent's reason for a route that its chassis would own, and cannot deliver to. See [Config.Reaches].
const NoPath Reason = "NoPath"

// Verdict says which chassis announces a route.
type Verdict struct {
	Destination netip.Prefix
	Distributed bool   // it is a distributed floating IP
	Port        string // whose binding decided, if any
	Chassis     string // where that port is bound, if anywhere
	Reason      Reason
}

// Owner returns the chassis that announces the route, or "" for none.
func (v Verdict) Owner() string {
	if v.Reason == WorkloadBound || v.Reason == GatewayBound {
		return v.Chassis
	}
	return ""
}

// Decide gives a route at most one owner. bindings is by the name of a port, and
// a port that it lacks is unbound. The owner must still have the VNI ready,
// which only that chassis knows: see [Verdict.On].
func Decide(a Advertisement, bindings map[string]Binding) Verdict {
	v := Verdict{Destination: a.Destination, Distributed: len(a.Workloads) > 0}
	switch len(a.Workloads) {
	case 0:
		v.Port, v.Chassis, v.Reason = byGateway(a.Gateways, bindings)
	case 1:
		v.Port, v.Chassis, v.Reason = byWorkload(a.Workloads[0], bindings)
	default:
		v.Reason = Ambiguous
	}
	return v
}

func byGateway(gateways []string, bindings map[string]Binding) (port, chassis string, why Reason) {
	for _, port := range gateways {
		if chassis := bindings[port].Chassis; chassis != "" {
			return port, chassis, GatewayBound
		}
	}
	return "", "", GatewayUnbound
}

func byWorkload(w Workload, bindings map[string]Binding) (port, chassis string, why Reason) {
	// A virtual port's own binding lags behind its parent's.
	if port = w.Port; w.Parent != "" {
		port = w.Parent
	}
	switch b := bindings[port]; {
	case b.Virtual:
		return port, "", Unclaimed
	case b.Chassis == "":
		return port, "", WorkloadUnbound
	case !b.Up:
		return port, b.Chassis, WorkloadDown
	default:
		return port, b.Chassis, WorkloadBound
	}
}

// On returns the verdict as one chassis sees it. That chassis knows whether it
// has the VNI ready, and says nothing of ports that are not its own.
func (v Verdict) On(chassis string, ready bool) Verdict {
	switch {
	case v.Reason == Ambiguous:
	case v.Chassis != chassis:
		v.Chassis, v.Reason = "", NotLocal
	case v.Owner() != "" && !ready:
		v.Reason = VNINotReady
	}
	return v
}
