package evpn

import (
	"context"
	"errors"
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Transactor runs transactions on the Southbound database, as a libovsdb client
// does. This package only selects.
type Transactor interface {
	Transact(context.Context, ...ovsdb.Operation) ([]ovsdb.OperationResult, error)
}

// ErrName matches the error for a router or chassis that the database does not
// have exactly once.
var ErrName = errors.New("bad name")

const portBinding = "Port_Binding"

var bindingColumns = []string{"logical_port", "type", "chassis", "up"}

// Read returns what a router advertises, by destination, and the binding of
// every port in the cloud. It is for a look now and then; an [Agent] reads less.
func Read(ctx context.Context, sb Transactor, router string) ([]Advertisement, map[string]Binding, error) {
	results, err := query(ctx, sb,
		selectRouter(router), wire.Select(portBinding, bindingColumns), wire.Select("Chassis", []string{"name"}))
	if err != nil {
		return nil, nil, err
	}
	datapath, err := only(results[0], "router", router)
	if err != nil {
		return nil, nil, err
	}
	rows, err := readRouter(ctx, sb, datapath, nil)
	if err != nil {
		return nil, nil, err
	}
	return rows.advertisements(), bindings(wire.Rows(results[1]), wire.ByUUID(results[2])), nil
}

func selectRouter(name string) ovsdb.Operation {
	return wire.Select("Datapath_Binding", []string{"external_ids"}, wire.Includes("external_ids", wire.Pair("name", name)))
}

func selectChassis(name string) ovsdb.Operation {
	return wire.Select("Chassis", []string{"name"}, wire.Equal("name", name))
}

// selectRoutes reads what changes when routes come and go, and not when VMs move.
func selectRoutes(datapath string) []ovsdb.Operation {
	ours := wire.Equal("datapath", wire.Refs(datapath))
	return []ovsdb.Operation{
		wire.Select("Advertised_Route", []string{"ip_prefix", "logical_port", "tracked_port"}, ours),
		wire.Select(portBinding, []string{"logical_port", "type", "options"}, ours),
		wire.Select(portBinding, []string{"nat_addresses"}, wire.NotEqual("nat_addresses", wire.Set())),
		wire.Select(portBinding, []string{"logical_port", "virtual_parent", "mac"}, wire.NotEqual("virtual_parent", wire.Set())),
	}
}

// selectBindings reads one chassis's ports, and the router's bound gateways.
func selectBindings(datapath, chassis string) []ovsdb.Operation {
	return []ovsdb.Operation{
		wire.Select(portBinding, bindingColumns, wire.Equal("chassis", wire.Refs(chassis))),
		wire.Select(portBinding, bindingColumns, wire.Equal("datapath", wire.Refs(datapath)), wire.NotEqual("chassis", wire.Set())),
	}
}

// selectUnbound reads the workloads' ports that are on no chassis.
func selectUnbound() []ovsdb.Operation {
	nowhere := wire.Equal("chassis", wire.Set())
	return []ovsdb.Operation{
		wire.Select(portBinding, bindingColumns, nowhere, wire.Equal("type", "")),
		wire.Select(portBinding, bindingColumns, nowhere, wire.Equal("type", "virtual")),
	}
}

// readRouter reads a router's rows. A route never changes what it tracks, so it
// does not ask again for the known ones, which are those of an earlier call.
func readRouter(ctx context.Context, sb Transactor, datapath string, known map[string]trackedPort) (routerRows, error) {
	results, err := query(ctx, sb, selectRoutes(datapath)...)
	if err != nil {
		return routerRows{}, err
	}
	r := routerRows{
		routes: wire.Rows(results[0]), ports: wire.ByUUID(results[1]), floating: floatingIPs(wire.Rows(results[2])),
		virtual: map[string]wire.Row{}, tracked: map[string]trackedPort{},
	}
	for _, p := range wire.Rows(results[3]) {
		r.virtual[p.String("logical_port")] = p
	}

	var asked []wire.Row
	var lookups []ovsdb.Operation
	for _, route := range r.routes {
		uuid := route.String("tracked_port")
		if port, ok := known[route.UUID()]; ok && port.uuid == uuid {
			r.tracked[route.UUID()] = port
		} else if _, isHost := host(route); isHost && uuid != "" && r.ports[uuid] == nil {
			asked = append(asked, route)
			lookups = append(lookups, wire.Select(portBinding, []string{"logical_port", "type", "mac"}, wire.Is(uuid)))
		}
	}
	if len(lookups) == 0 {
		return r, nil
	}
	if results, err = query(ctx, sb, lookups...); err != nil {
		return routerRows{}, err
	}
	for i, route := range asked {
		for _, p := range wire.Rows(results[i]) {
			r.tracked[route.UUID()] = r.track(route, p)
		}
	}
	return r, nil
}

func query(ctx context.Context, sb Transactor, selects ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	results, err := sb.Transact(ctx, selects...)
	if err == nil {
		err = wire.Check(len(selects), results)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Southbound database: %w", err)
	}
	return results, nil
}

var hints = map[string]string{
	"router":  "give its name in OVN, which under Neutron is neutron- and its ID, and check that it is enabled",
	"chassis": "give Open vSwitch's system-id, and check that ovn-controller runs",
}

// only returns the UUID of the one row that a select by name found.
func only(result ovsdb.OperationResult, kind, name string) (string, error) {
	switch rows := wire.Rows(result); len(rows) {
	case 1:
		return rows[0].UUID(), nil
	case 0:
		return "", fmt.Errorf("%w: the Southbound database has no %s %q; %s", ErrName, kind, name, hints[kind])
	default:
		return "", fmt.Errorf("%w: %d rows are named %q; give the %s a name of its own", ErrName, len(rows), name, kind)
	}
}
