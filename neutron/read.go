package neutron

import (
	"context"
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

const dhcpOptions = "DHCP_Options"

// Read returns the cloud, from one transaction, in time linear in its rows.
func Read(ctx context.Context, nb lifecycle.Transactor) (*Cloud, error) { return read(ctx, nb) }

// readRouting is Read without the ports of servers, which are most of the
// rows. Networks, routers and their subnets are all there.
func readRouting(ctx context.Context, nb lifecycle.Transactor) (*Cloud, error) {
	return read(ctx, nb, wire.Equal("type", "router"))
}

func read(ctx context.Context, db lifecycle.Transactor, ports ...ovsdb.Condition) (*Cloud, error) {
	query := []ovsdb.Operation{
		wire.Select(wire.Switch, []string{"name", "ports", "external_ids"}),
		wire.Select(wire.SwitchPort, []string{"name", "type", "options", "tag", "tag_request", "dhcpv4_options", "dhcpv6_options", "external_ids"}, ports...),
		wire.Select(wire.Router, []string{"name", "enabled", "ports", "nat", "external_ids"}),
		wire.Select(wire.RouterPort, []string{"name", "networks", "external_ids"}),
		wire.Select(dhcpOptions, []string{"cidr", "options", "external_ids"}),
		wire.Select(wire.NAT, []string{"type", "external_ip", "logical_ip", "logical_port", "external_mac", "external_ids"}),
	}
	results, err := db.Transact(ctx, query...)
	if err != nil {
		return nil, fmt.Errorf("reading Neutron's rows: %w", err)
	}
	rows, err := nb.Load("", query, results)
	if err != nil {
		return nil, err
	}
	return load(rows), nil
}

// Watched returns the columns, by table, in which a change can concern a
// [Follower]. A host monitors them to drive [FollowerConfig.Wake].
func Watched() map[string][]string {
	return map[string][]string{
		wire.Switch:      {"name", "ports"},
		wire.SwitchPort:  {"type", "addresses", "options"},
		wire.Router:      {"name", "ports", "static_routes", "options"},
		wire.RouterPort:  {"name", "mac", "networks", "enabled", "options", "external_ids", "gateway_chassis", "ha_chassis_group"},
		wire.StaticRoute: {"ip_prefix", "nexthop", "output_port", "policy", "route_table"},
		wire.AddressSet:  {"external_ids"},

		wire.GatewayChassis: {"chassis_name", "priority"},
		wire.HAGroup:        {"ha_chassis"},
		wire.HAChassis:      {"chassis_name", "priority"},
	}
}
