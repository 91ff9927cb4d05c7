package restapi

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
)

const leakRoutes = "leak_routes"

// render returns a subnet's attributes.
func render(s leak.Subnet, d Details, leaked bool) object {
	o := object{"id": s.ID, "network_id": s.Network.ID, "cidr": s.CIDR, "ip_version": 6, leakRoutes: leaked}
	if s.CIDR.Addr().Is4() {
		o["ip_version"] = 4
	}
	// The openstack client fails on a subnet without these lists, so one that is not known is empty.
	for _, name := range []string{"allocation_pools", "dns_nameservers", "host_routes", "service_types", "tags"} {
		o[name] = [0]string{}
	}
	if d.DHCP != nil {
		routes := make([]object, len(d.DHCP.HostRoutes))
		for i, route := range d.DHCP.HostRoutes {
			routes[i] = object{"destination": route.Destination, "nexthop": route.NextHop}
		}
		o["enable_dhcp"], o["host_routes"] = true, routes
		if d.DHCP.Gateway.IsValid() {
			o["gateway_ip"] = d.DHCP.Gateway
		}
	}
	if d.Name != "" {
		o["name"] = d.Name
	}
	if d.ProjectID != "" {
		o["project_id"], o["tenant_id"] = d.ProjectID, d.ProjectID
	}
	return o
}

// pick returns the attributes that the fields parameter names, or all if it
// names none. As in Neutron, a name that is no attribute is ignored.
func (o object) pick(fields []string) object {
	if !slices.ContainsFunc(fields, func(name string) bool { return name != "" }) {
		return o
	}
	picked := object{}
	for _, name := range fields {
		if value, ok := o[name]; ok {
			picked[name] = value
		}
	}
	return picked
}

func (a *api) describe(ctx context.Context, ids ...string) (map[string]Details, error) {
	if a.Describe == nil || len(ids) == 0 {
		return nil, nil
	}
	return a.Describe(ctx, ids)
}

// subnetID returns the ID in the path. One that no subnet can have gets no
// further than here.
func subnetID(r *http.Request) (string, error) {
	id := r.PathValue("id")
	if leak.ValidateName("ID", id) != nil {
		return "", subnetNotFound(id)
	}
	return id, nil
}

func (a *api) showSubnet(r *http.Request) (object, error) {
	ctx := r.Context()
	id, err := subnetID(r)
	if err != nil {
		return nil, err
	}
	s, err := resolve(ctx, a.Store, id)
	if err != nil {
		return nil, err
	}
	leaked, err := a.Store.Leaked(ctx, id)
	if err != nil {
		return nil, err
	}
	details, err := a.describe(ctx, id)
	if err != nil {
		return nil, err
	}
	return object{"subnet": render(s, details[id], leaked).pick(r.URL.Query()["fields"])}, nil
}

func (a *api) updateSubnet(r *http.Request) (object, error) {
	ctx := r.Context()
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	leaked, given, err := parseUpdate(body)
	if err != nil {
		return nil, err
	}
	if !given {
		return a.showSubnet(r)
	}
	id, err := subnetID(r)
	if err != nil {
		return nil, err
	}
	details, err := a.describe(ctx, id) // first, so that nothing can fail after the write
	if err != nil {
		return nil, err
	}
	s, err := a.set(ctx, id, leaked)
	if err != nil {
		return nil, err
	}
	return object{"subnet": render(s, details[id], leaked)}, nil
}

// set stores a subnet's flag, and returns the subnet.
func (a *api) set(ctx context.Context, id string, leaked bool) (leak.Subnet, error) {
	s, warnings, err := a.Store.SetLeaked(ctx, id, leaked)
	if errors.Is(err, ErrNotFound) {
		err = subnetNotFound(id)
	}
	if err != nil {
		return s, err
	}
	a.logger(ctx).InfoContext(ctx, "leak_routes set", "subnet", id, "value", leaked)
	for _, w := range warnings {
		a.logger(ctx).WarnContext(ctx, "finding", "code", w.Code, "subnet", w.SubnetID, "detail", w.Message)
	}
	return s, nil
}

func createSubnet(r *http.Request) (object, error) { //nolint:unparam // every route has this form
	body, err := readBody(r)
	switch {
	case err != nil:
		return nil, err
	case createsLeak(body):
		return nil, badRequest("leak_routes cannot be set at creation; attach the subnet to a router with an external gateway, then update it.")
	}
	return nil, notAllowed(http.MethodGet)
}
