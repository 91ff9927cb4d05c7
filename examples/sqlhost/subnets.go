package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/ovnleak/ovnleak/leak"
)

// selectSubnets gathers all that ovnleak needs to know of a subnet. As one
// statement, it reads one snapshot even outside a transaction.
const selectSubnets = `
	SELECT s.id, s.cidr, n.id, n.network_type, coalesce(i.router_id, ''),
		(SELECT json_group_array(cidr) FROM subnets WHERE network_id = n.id),
		(SELECT json_group_array(address) FROM router_gateways WHERE router_id = i.router_id)
	FROM subnets s
	JOIN networks n ON n.id = s.network_id
	LEFT JOIN router_interfaces i ON i.subnet_id = s.id
	LEFT JOIN subnet_bgp_leak_routes l ON l.subnet_id = s.id
	WHERE `

func (db *database) subnet(ctx context.Context, id string) (leak.Subnet, bool, error) {
	return first(db.subnetsWhere(ctx, "s.id = ?", id))
}

// leakedSubnet returns a subnet, if it exists and has leak_routes set.
func (db *database) leakedSubnet(ctx context.Context, id string) (leak.Subnet, bool, error) {
	return first(db.subnetsWhere(ctx, "l.subnet_id = ?", id))
}

// leakedSubnets returns the subnets that have leak_routes set.
func (db *database) leakedSubnets(ctx context.Context) ([]leak.Subnet, error) {
	return db.subnetsWhere(ctx, "l.subnet_id IS NOT NULL")
}

func (db *database) setFlag(ctx context.Context, id string, leaked bool) error {
	if leaked {
		return db.exec(ctx, "INSERT INTO subnet_bgp_leak_routes (subnet_id) VALUES (?)", id)
	}
	return db.exec(ctx, "DELETE FROM subnet_bgp_leak_routes WHERE subnet_id = ?", id)
}

func (db *database) subnetsWhere(ctx context.Context, condition string, args ...any) (subnets []leak.Subnet, err error) {
	rows, err := db.conn(ctx).QueryContext(ctx, selectSubnets+condition, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var s leak.Subnet
		var cidr, siblings, gateways []byte
		if err := rows.Scan(&s.ID, &cidr, &s.Network.ID, &s.Network.Type, &s.Router.ID, &siblings, &gateways); err != nil {
			return nil, err
		}
		err := cmp.Or(s.CIDR.UnmarshalText(cidr), json.Unmarshal(siblings, &s.Network.CIDRs), json.Unmarshal(gateways, &s.Router.Gateways))
		if err != nil {
			return nil, fmt.Errorf("reading subnet %q: %w", s.ID, err)
		}
		s.Network.Switch = "neutron-" + s.Network.ID
		subnets = append(subnets, s)
	}
	return subnets, rows.Err()
}

func first(subnets []leak.Subnet, err error) (leak.Subnet, bool, error) {
	if len(subnets) == 0 {
		return leak.Subnet{}, false, err
	}
	return subnets[0], true, err
}
