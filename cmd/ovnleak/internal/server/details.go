package server

import (
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/restapi"
)

// detailsOf returns what OVN's rows show of a subnet. They never hold its name.
func detailsOf(s neutron.Subnet) restapi.Details {
	details := restapi.Details{ProjectID: s.ProjectID}
	if s.DHCP != nil {
		details.DHCP = &restapi.DHCP{Gateway: s.DHCP.Gateway}
		for _, route := range s.DHCP.HostRoutes {
			details.DHCP.HostRoutes = append(details.DHCP.HostRoutes, restapi.HostRoute(route))
		}
	}
	return details
}
