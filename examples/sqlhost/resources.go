package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
)

// resources stands in for the rest of Neutron's API. It keeps the model in SQL
// and tells the plugin, but makes no tenant switch or router in OVN.
type resources struct{ *plugin }

func (a resources) routes() map[string]action {
	return map[string]action{
		"POST /v2.0/networks":                           a.createNetwork,
		"POST /v2.0/subnets":                            a.createSubnet,
		"POST /v2.0/routers":                            a.createRouter,
		"PUT /v2.0/routers/{id}/gateway":                a.setGateway,
		"PUT /v2.0/routers/{id}/interfaces/{subnet}":    a.addInterface,
		"DELETE /v2.0/networks/{id}":                    a.deleteNetwork,
		"DELETE /v2.0/subnets/{id}":                     a.deleteSubnet,
		"DELETE /v2.0/routers/{id}":                     a.deleteRouter,
		"DELETE /v2.0/routers/{id}/gateway":             a.deleteGateway,
		"DELETE /v2.0/routers/{id}/interfaces/{subnet}": a.deleteInterface,
	}
}

func (a resources) createNetwork(r *http.Request) error {
	var body struct {
		Network struct {
			ID   string
			Type leak.NetworkType `json:"provider:network_type"`
		}
	}
	n := &body.Network
	n.Type = leak.Geneve
	if err := decode(r, &body, func() error { return checkID(n.ID) }); err != nil {
		return err
	}
	err := a.db.exec(r.Context(), "INSERT INTO networks VALUES (?, ?)", n.ID, n.Type)
	return conflict(err, "the network's id is taken; choose another")
}

func (a resources) createSubnet(r *http.Request) error {
	var body struct {
		Subnet struct { // no leak_routes: it cannot be set at creation
			ID        string
			NetworkID string `json:"network_id"`
			CIDR      netip.Prefix
		}
	}
	s := &body.Subnet
	if err := decode(r, &body, func() error {
		if !s.CIDR.IsValid() || s.CIDR != s.CIDR.Masked() {
			return fmt.Errorf("cidr is %v; give a prefix with no host bits, like 10.0.1.0/24", s.CIDR)
		}
		return checkID(s.ID)
	}); err != nil {
		return err
	}
	err := a.db.exec(r.Context(), "INSERT INTO subnets VALUES (?, ?, ?)", s.ID, s.NetworkID, s.CIDR.String())
	return conflict(err, "a subnet needs an unused id, and a network that exists")
}

func (a resources) createRouter(r *http.Request) error {
	var body struct{ Router struct{ ID string } }
	if err := decode(r, &body, func() error { return checkID(body.Router.ID) }); err != nil {
		return err
	}
	err := a.db.exec(r.Context(), "INSERT INTO routers VALUES (?)", body.Router.ID)
	return conflict(err, "the router's id is taken; choose another")
}

func (a resources) addInterface(r *http.Request) error {
	err := a.db.exec(r.Context(), "INSERT INTO router_interfaces VALUES (?, ?)", r.PathValue("subnet"), r.PathValue("id"))
	return conflict(err, "an interface needs a router that exists, and a subnet that exists and has no router yet")
}

func (a resources) deleteInterface(r *http.Request) error {
	subnetID := r.PathValue("subnet")
	if err := a.db.inTx(r.Context(), func(ctx context.Context) error {
		if err := a.routerInterfaceBeforeDelete(ctx, subnetID); err != nil {
			return err
		}
		return a.db.execRow(ctx, "DELETE FROM router_interfaces WHERE subnet_id = ? AND router_id = ?", subnetID, r.PathValue("id"))
	}); err != nil {
		return err
	}
	return behind(a.routerInterfaceAfterDelete(r.Context(), subnetID))
}

// deleteSubnet needs no handler in SQL, where CASCADE takes the flag. But OVN has no CASCADE.
func (a resources) deleteSubnet(r *http.Request) error {
	if err := a.db.execRow(r.Context(), "DELETE FROM subnets WHERE id = ?", r.PathValue("id")); err != nil {
		return err
	}
	_, err := a.follow(r.Context(), r.PathValue("id"))
	return behind(err)
}

func (a resources) deleteNetwork(r *http.Request) error {
	if err := a.db.execRow(r.Context(), "DELETE FROM networks WHERE id = ?", r.PathValue("id")); err != nil {
		return err
	}
	return behind(a.followAll(r.Context()))
}

func (a resources) deleteRouter(r *http.Request) error {
	err := a.db.execRow(r.Context(), "DELETE FROM routers WHERE id = ?", r.PathValue("id"))
	return conflict(err, "the router has interfaces; delete them first")
}

func (a resources) setGateway(r *http.Request) error {
	var body struct {
		Gateway struct{ Addresses []netip.Addr }
	}
	if err := decode(r, &body, func() error { return checkGateway(body.Gateway.Addresses) }); err != nil {
		return err
	}
	return a.replaceGateway(r, body.Gateway.Addresses)
}

// deleteGateway leaves the flags set, so the leaks recover with the next gateway.
func (a resources) deleteGateway(r *http.Request) error { return a.replaceGateway(r, nil) }

func (a resources) replaceGateway(r *http.Request, addresses []netip.Addr) error {
	id := r.PathValue("id")
	if err := a.db.inTx(r.Context(), func(ctx context.Context) error {
		if err := a.db.conn(ctx).QueryRowContext(ctx, "SELECT 1 FROM routers WHERE id = ?", id).Scan(new(int)); err != nil {
			return err
		}
		if err := a.db.exec(ctx, "DELETE FROM router_gateways WHERE router_id = ?", id); err != nil {
			return err
		}
		for _, address := range addresses {
			if err := a.db.exec(ctx, "INSERT INTO router_gateways VALUES (?, ?)", address.String(), id); err != nil {
				return conflict(err, address.String()+" is in use; choose another address")
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return behind(a.followAll(r.Context()))
}

func checkID(id string) error {
	if len(id) > 36 {
		return fmt.Errorf("id is %d bytes long; use at most 36", len(id))
	}
	return leak.ValidateName("id", id)
}

func checkGateway(addresses []netip.Addr) error {
	unusable := func(a netip.Addr) bool { return !a.IsGlobalUnicast() || a.Is4In6() || a.Zone() != "" }
	if len(addresses) == 0 || slices.ContainsFunc(addresses, unusable) {
		return errors.New(`list the gateway's unicast addresses, like ["203.0.113.10"]`)
	}
	return nil
}
