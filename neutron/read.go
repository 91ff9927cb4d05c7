package neutron

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Read returns the cloud as it was at one moment, in time linear in its rows.
func Read(ctx context.Context, nb lifecycle.Transactor) (*Cloud, error) {
	if held, ok := nb.(live.Held); ok {
		return readHeld(ctx, held)
	}
	rows, err := selectRows(ctx, nb, true)
	if err != nil {
		return nil, err
	}
	return load(rows), nil
}

// readHeld is Read for rows that are at hand.
func readHeld(ctx context.Context, held live.Held) (*Cloud, error) {
	rows, err := held.Rows(ctx)
	if err != nil {
		return nil, err
	}
	if ids := held.SubnetIDs; len(ids) > 0 && len(ids) <= planner.MaxNarrow {
		if rows, err = withVMNotes(ctx, held, rows, switchesOf(rows, ids)); err != nil {
			return nil, err
		}
		cloud := loadAround(rows, ids)
		unplaced := func(id string) bool { s, exists := cloud.Subnets[id]; return exists && s.NetworkID == "" }
		if !slices.ContainsFunc(ids, unplaced) {
			return cloud, nil
		}
	}
	// Older releases of Neutron do not note a subnet's network on its DHCP options. Then
	// only the ports that refer to those options tell where the subnet is.
	var unplaced []netip.Prefix
	for _, r := range rows.Table(wire.DHCP) {
		id := r.ExternalID("subnet_id")
		if id != "" && r.ExternalID("port_id") == "" && ext(r, "network_id") == "" && len(rows.WithNeutronID(wire.RouterPort, id)) == 0 {
			unplaced = append(unplaced, wire.ParsePrefixes([]string{r.Text("cidr")})...)
		}
	}
	if rows, err = withVMNotes(ctx, held, rows, rows.Table(wire.Switch), unplaced...); err != nil {
		return nil, err
	}
	return load(rows), nil
}

// selectRows reads Neutron's rows. Networks, routers and their subnets are all there
// even without the ports of servers, which are most of the rows. Forwarded ports are read only with those.
func selectRows(ctx context.Context, db lifecycle.Transactor, withServers bool) (*nb.Snapshot, error) {
	var ports []ovsdb.Condition
	if !withServers {
		ports = append(ports, wire.Equal("type", "router"))
	}
	query := []ovsdb.Operation{
		wire.Select(wire.Switch, []string{"name", "ports", "external_ids"}),
		wire.Select(wire.SwitchPort, []string{"name", "type", "options", "tag", "tag_request", "dhcpv4_options", "dhcpv6_options", "external_ids"}, ports...),
		wire.Select(wire.Router, []string{"name", "enabled", "ports", "nat", "external_ids"}),
		wire.Select(wire.RouterPort, []string{"name", "networks", "external_ids"}),
		wire.Select(wire.DHCP, []string{"cidr", "options", "external_ids"}),
		wire.Select(wire.NAT, []string{"type", "external_ip", "logical_ip", "logical_port", "external_mac", "external_ids"}),
	}
	if withServers {
		query = append(query, nb.SelectPortForwarding())
	}
	return live.Extend(ctx, nb.Empty(""), query, querying(db))
}

// querying returns db's Transact, with errors that say what was being read.
func querying(db lifecycle.Transactor) live.Querying {
	return func(ctx context.Context, selects []ovsdb.Operation) ([]ovsdb.OperationResult, error) {
		results, err := db.Transact(ctx, selects...)
		if err != nil {
			return nil, fmt.Errorf("reading Neutron's rows: %w", err)
		}
		return results, nil
	}
}

// Watched returns the columns, by table, in which a change can concern a
// [Follower]. A host whose client does not stream monitors them to drive [FollowerConfig.Wake].
func Watched() map[string][]string {
	return map[string][]string{
		wire.Switch:      {"name", "ports"},
		wire.SwitchPort:  {"type", "addresses", "options"},
		wire.Router:      {"name", "ports", "enabled", "static_routes", "policies", "options"},
		wire.RouterPort:  {"name", "mac", "networks", "enabled", "options", "external_ids", "gateway_chassis", "ha_chassis_group"},
		wire.StaticRoute: {"ip_prefix", "nexthop", "output_port", "policy", "route_table"},
		wire.AddressSet:  {"external_ids"},

		wire.GatewayChassis: {"chassis_name", "priority"},
		wire.HAGroup:        {"ha_chassis"},
		wire.HAChassis:      {"chassis_name", "priority"},
	}
}
