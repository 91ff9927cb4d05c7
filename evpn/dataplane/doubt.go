package dataplane

import (
	"net/netip"
	"time"
)

// doubtFor outlasts a VM's move, and the start of a BGP session.
const doubtFor = 5 * time.Second

// A doubt is a sign that announced routes carry nothing, though the hop is whole. It is no reason
// to withdraw them, since no other chassis could take over. It is logged once it has lasted.
type doubt struct {
	since  time.Time // zero while all is well
	logged bool
}

// due notes whether the sign is there now, and reports whether to log it.
func (d *doubt) due(present bool, now time.Time) bool {
	switch {
	case !present:
		*d = doubt{}
	case d.since.IsZero():
		d.since = now
	case !d.logged && now.Sub(d.since) >= doubtFor:
		d.logged = true
		return true
	}
	return false
}

func (h *Hop) voiceDoubts(now time.Time) {
	if silent := h.links.probe(); h.unanswered.due(silent.IsValid(), now) {
		h.log.Warn("OVN does not answer on the provider bridge for an announced address; check the bridge and the VLAN, and that ovn-controller runs",
			"address", silent, "bridge", h.cfg.Bridge, "vlan", h.cfg.VLAN)
	}
	if h.cfg.InboundOnly || h.cfg.hasVRF() {
		return
	}
	if family := h.cfg.stranded(h.announced, h.wayBack); h.noWayBack.due(family != "", now) {
		h.log.Warn("the fabric has sent no way back, so replies are lost; have it announce a default route with our route target and VNI", "family", family)
	}
}

// stranded names a family that has announced addresses, and no route that leads
// out of the provider network. It returns "" if there is none.
func (c Config) stranded(announced addresses, w wayBack) string {
	var hasWay [2]bool
	for destination := range w.routes {
		if !c.reaches(destination) {
			hasWay[familyIndex(destination.Addr())] = true
		}
	}
	switch {
	case announced.has(netip.IPv4Unspecified()) && !hasWay[0]:
		return "IPv4"
	case announced.has(netip.IPv6Unspecified()) && !hasWay[1]:
		return "IPv6"
	}
	return ""
}
