package planner

import (
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/leak"
)

// Unadvertised returns a finding if hosts mode cannot advertise a subnet's leak. That mode
// advertises the addresses of a switch's ports, and a prefix that is routed to one has none.
func (s *State) Unadvertised(subnetID string) (found finding.List) {
	if s.domain.Settings.Advertise != leak.Hosts {
		return nil
	}
	r := s.Record(subnetID)
	if hop := s.rows.RoutedTo(s.rows.Switch(r.SwitchUUID), r.Leak.CIDR); hop.IsValid() {
		found.Add(leak.RoutedPrefix, leak.Broken, subnetID,
			"%v is routed to %v and is no network of switch %q, so hosts mode advertises nothing of it; set advertise to prefixes",
			r.Leak.CIDR, hop, r.Leak.Switch)
	}
	return found
}
