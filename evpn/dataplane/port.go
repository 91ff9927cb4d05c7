package dataplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// These keys are in the internal port's external_ids.
const (
	markKey  = "ovnleak:evpn"       // says that the port is ours
	floodKey = "ovnleak:flood-vlan" // the VLAN that we added to the bridge's flood_vlans, if we did
)

// errNoAnswer means that Open vSwitch's database did not answer, which says nothing of the port.
var errNoAnswer = errors.New("no answer from Open vSwitch's database")

// ErrRefused matches the error for a chassis that is set up so that the hop would do harm, or
// on which this process may not make one.
var ErrRefused = errors.New("cannot make the hop here")

// switchRows are the rows of Open vSwitch's database that the port depends on.
type switchRows struct {
	system, bridge    []wire.Row // at most one of each
	ports, interfaces map[string]wire.Row
}

// tendPort makes the internal port, or puts it right. It returns nil if the port's rows are as they should be.
func (c Config) tendPort(ctx context.Context, ovs evpn.Transactor, underlayMTU int) error {
	results, err := transact(ctx, ovs,
		wire.Select("Open_vSwitch", []string{"external_ids"}),
		wire.Select("Bridge", []string{"ports", "flood_vlans"}, wire.Equal("name", c.Bridge)),
		wire.Select("Port", []string{"name", "interfaces", "tag", "trunks", "vlan_mode", "external_ids"}),
		wire.Select("Interface", []string{"name", "type", "mac", "mtu_request", "error"}))
	if err != nil {
		return err
	}
	ops, err := c.planPort(switchRows{wire.Rows(results[0]), wire.Rows(results[1]), wire.ByUUID(results[2]), wire.ByUUID(results[3])}, underlayMTU)
	if err == nil && len(ops) > 0 {
		_, err = transact(ctx, ovs, ops...)
	}
	return err
}

func transact(ctx context.Context, ovs evpn.Transactor, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	results, err := ovs.Transact(ctx, ops...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	if err := wire.Check(len(ops), results); err != nil {
		return nil, fmt.Errorf("in Open vSwitch's database: %w", err)
	}
	return results, nil
}

// planPort returns the operations that give the bridge the internal port, or why it must not have one.
func (c Config) planPort(rows switchRows, underlayMTU int) ([]ovsdb.Operation, error) {
	if err := c.checkBridge(rows); err != nil {
		return nil, err
	}
	bridge, name := rows.bridge[0], c.portName()
	var port wire.Row
	for _, p := range rows.ports {
		if p.String("name") == name {
			port = p
		}
	}
	if port != nil && (port.Key("external_ids", markKey) == "" || !slices.Contains(bridge.Strings("ports"), port.UUID())) {
		return nil, fmt.Errorf("%w: port %s is someone else's, or is not on bridge %q; remove it with: ovs-vsctl del-port %[2]s", ErrRefused, name, c.Bridge)
	}

	// The port must take any packet that OVN sends, so that the hop sees one that is too big for the VNI, and says so.
	mtu, mac := max(underlayMTU, ethernetMTU), c.gatewayMAC()
	floods, flood := c.planFlooding(bridge, port.Key("external_ids", floodKey))
	ids := map[string]string{markKey: "true"}
	if flood != "" {
		ids[floodKey] = flood
	}
	portRow := ovsdb.Row{"tag": wire.Set(), "external_ids": wire.Map(ids)}
	if c.VLAN != 0 {
		portRow["tag"] = c.VLAN
	}
	interfaceRow := ovsdb.Row{"type": "internal", "mac": wire.Set(), "mtu_request": mtu}
	if mac != "" {
		interfaceRow["mac"] = mac
	}

	if port == nil {
		portID, interfaceID := wire.NewUUID(), wire.NewUUID()
		portRow["name"], portRow["interfaces"], interfaceRow["name"] = name, wire.Refs(interfaceID), name
		return []ovsdb.Operation{
			wire.Insert("Interface", interfaceID, interfaceRow), wire.Insert("Port", portID, portRow),
			wire.Mutate("Bridge", wire.Is(bridge.UUID()), append(floods, wire.Add("ports", wire.Refs(portID)))...),
		}, nil
	}
	var ops []ovsdb.Operation
	if len(floods) > 0 {
		ops = append(ops, wire.Mutate("Bridge", wire.Is(bridge.UUID()), floods...))
	}
	if port.Int("tag") != int(c.VLAN) || port.Key("external_ids", floodKey) != flood {
		ops = append(ops, wire.Update("Port", port.UUID(), portRow))
	}
	link := rows.interfaces[port.String("interfaces")]
	if link.String("type") != "internal" || link.String("mac") != mac || link.Int("mtu_request") != mtu {
		ops = append(ops, wire.Update("Interface", link.UUID(), interfaceRow))
	}
	if problem := link.String("error"); problem != "" && len(ops) == 0 {
		return nil, fmt.Errorf("ovs-vswitchd cannot make port %s: %s", name, problem)
	}
	return ops, nil
}

// checkBridge returns why the bridge is no place for the hop, or nil.
func (c Config) checkBridge(rows switchRows) error {
	if len(rows.bridge) == 0 {
		return fmt.Errorf("there is no bridge %q in Open vSwitch", c.Bridge)
	}
	if !slices.ContainsFunc(rows.system, c.mapsBridge) {
		return fmt.Errorf("ovn-bridge-mappings does not name bridge %q, so OVN is not attached to it", c.Bridge)
	}
	for _, uuid := range rows.bridge[0].Strings("ports") {
		port := rows.ports[uuid]
		// Any patch port but OVN's own may lead to a bridge that has a NIC.
		isWire := slices.ContainsFunc(port.Strings("interfaces"), func(uuid string) bool {
			return rows.interfaces[uuid].String("type") != "internal" && port.Key("external_ids", "ovn-localnet-port") == ""
		})
		if isWire && !c.InboundOnly && carriesVLAN(port, int(c.VLAN)) {
			return fmt.Errorf("%w: port %q puts the provider network on a wire, where the hop would take over the gateway's address; "+
				"remove that port from bridge %q, or choose inbound only", ErrRefused, port.String("name"), c.Bridge)
		}
	}
	return nil
}

// mapsBridge reports whether ovn-controller's settings attach some physical network to the bridge.
func (c Config) mapsBridge(system wire.Row) bool {
	mappings := system.Key("external_ids", "ovn-bridge-mappings-"+c.Agent.Chassis)
	if mappings == "" {
		mappings = system.Key("external_ids", "ovn-bridge-mappings")
	}
	return slices.ContainsFunc(strings.Split(mappings, ","), func(mapping string) bool { return strings.HasSuffix(mapping, ":"+c.Bridge) })
}

// carriesVLAN reports whether a port passes a VLAN's frames. Zero stands for untagged ones.
func carriesVLAN(port wire.Row, vlan int) bool {
	mode, trunks := port.String("vlan_mode"), port.Ints("trunks")
	if mode == "access" || mode == "dot1q-tunnel" || mode == "" && port.Has("tag") {
		return port.Int("tag") == vlan
	}
	return len(trunks) == 0 || slices.Contains(trunks, vlan) || mode != "trunk" && port.Has("tag") && port.Int("tag") == vlan
}

// planFlooding turns off MAC learning in the provider network's VLAN. A bridge that learns remembers a
// floating IP's MAC on the patch port after the VM has left, and drops what other VMs send to it.
//
// added is the VLAN that an earlier run turned it off for, or "". That is undone if it is no longer wanted.
// The results are the changes to the bridge, and the new value of added.
func (c Config) planFlooding(bridge wire.Row, added string) (changes []ovsdb.Mutation, nowAdded string) {
	vlan := int(c.VLAN)
	if old, err := strconv.Atoi(added); err == nil && (c.InboundOnly || old != vlan) {
		changes, added = append(changes, wire.Remove("flood_vlans", old)), ""
	}
	if !c.InboundOnly && !slices.Contains(bridge.Ints("flood_vlans"), vlan) {
		changes, added = append(changes, wire.Add("flood_vlans", vlan)), strconv.Itoa(vlan)
	}
	return changes, added
}

// gatewayMAC is the same on every chassis. OVN keeps one MAC_Binding for the gateway in the whole cloud,
// and would otherwise rewrite it whenever another chassis's hop spoke. On a wire it is "", for a random one.
func (c Config) gatewayMAC() string {
	if c.InboundOnly {
		return ""
	}
	vni := c.Agent.Template.VNI
	return net.HardwareAddr{0x0e, 0x6f, 0x6c, byte(vni >> 16), byte(vni >> 8), byte(vni)}.String()
}
