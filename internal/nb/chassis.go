package nb

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// Binding returns the rows that bind a router port to chassis: its
// HA_Chassis_Group, if it has one, and a row for each chassis. OVN ignores the
// port's own Gateway_Chassis rows when it has a group.
func (s *Snapshot) Binding(p RouterPort) (group *Row, members []*Row) {
	if group = first(s.Children(p.Row, "ha_chassis_group")); group != nil {
		return group, s.Children(group, "ha_chassis")
	}
	return nil, s.Children(p.Row, "gateway_chassis")
}

// Chassis returns the chassis that a router port is bound to, in the order in which
// ovn-controller prefers them: by falling priority, and then by falling name.
func (s *Snapshot) Chassis(p RouterPort) (names []string) {
	priority := func(member *Row) int {
		n, _ := strconv.Atoi(member.Text("priority"))
		return n
	}
	_, members := s.Binding(p)
	slices.SortFunc(members, func(a, b *Row) int {
		return cmp.Or(priority(b)-priority(a), cmp.Compare(b.Text("chassis_name"), a.Text("chassis_name")))
	})
	for _, member := range members {
		if name := member.Text("chassis_name"); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// spanChassis reports whether some ports are bound to two or more chassis in all.
func (s *Snapshot) spanChassis(ports []RouterPort) bool {
	var one string
	for _, port := range ports {
		for _, name := range s.Chassis(port) {
			if one = cmp.Or(one, name); name != one {
				return true
			}
		}
	}
	return false
}

// LinkLocal returns the IPv6 address that OVN makes from the port's MAC address.
// It is invalid if the port has none.
func (p RouterPort) LinkLocal() netip.Addr { return LinkLocal(p.Text("mac")) }

// LinkLocal returns the IPv6 address that OVN makes from a MAC address, if it is one.
func LinkLocal(macAddress string) netip.Addr {
	mac, err := net.ParseMAC(macAddress)
	if err != nil || len(mac) != 6 {
		return netip.Addr{}
	}
	return netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 8: mac[0] ^ 2, 9: mac[1], 10: mac[2], 11: 0xff, 12: 0xfe, 13: mac[3], 14: mac[4], 15: mac[5]})
}
