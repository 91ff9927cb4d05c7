// Package restapi serves the leak_routes attribute of subnets as Neutron's API
// would, so that OpenStack clients can read and set it.
//
//	GET /                         the version document, which needs no token
//	GET /v2.0/                    the resources
//	GET /v2.0/subnets             the list, by ascending ID unless sorted
//	GET /v2.0/subnets/{id}        one subnet
//	PUT /v2.0/subnets/{id}        {"subnet": {"leak_routes": true}}
//	GET /v2.0/extensions          the list, which holds only ovn-bgp
//	GET /v2.0/extensions/ovn-bgp
//
// A subnet has id, network_id, cidr, ip_version and leak_routes. With
// [Config.Describe] it can also have name, project_id and tenant_id. Each of
// them filters the list, as in ?leak_routes=true; one that is repeated matches
// any of its values. Each also sorts it, with sort_key and sort_dir. The
// parameter fields picks attributes, and limit, marker and page_reverse make
// pages. As in Neutron, .json after a resource's path is ignored.
//
// [Details.DHCP] adds enable_dhcp, gateway_ip and host_routes. Clients need the
// lists allocation_pools, dns_nameservers, host_routes, service_types and tags,
// so those are always there, and empty when they are not known.
//
// Each answer has an X-Openstack-Request-Id, which the log has as request_id.
// The history names the actor of a change "rest from ADDRESS". To choose either
// yourself, set that header on the response, or use lifecycle.WithActor on the
// request's context, before the handler runs.
//
// A boolean is true, t, yes, y, on or 1, or false, f, no, n, off or 0, in any
// case. Setting the value that a subnet already has succeeds, even if it could
// not be leaked anew. Subnets cannot be created or deleted here.
//
// # Errors
//
// An error's body is {"NeutronError": {"type": …, "message": …, "detail": ""}}.
// The type of a refusal is "LeakRoutes" and then its [leak.Reason], as in
// LeakRoutesOverlap.
//
//	400  a malformed request, leak_routes at creation, or [leak.ErrInvalid]
//	401  [ErrUnauthenticated]
//	403  [ErrForbidden], or no authorizer
//	404  no such subnet, extension or path
//	405  a method that the path does not have
//	409  [leak.ErrConflict]; the message names the other party
//	413  a body over 64 KiB
//	503  [leak.ErrNotReady], [ErrPending], or any other failure, whose text is only logged
package restapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// Details are what a host can tell about a subnet beyond [leak.Subnet]. An
// empty one is left out of the answer.
type Details struct {
	Name      string
	ProjectID string
	DHCP      *DHCP // nil unless the subnet is known to have DHCP
}

// DHCP is what a subnet's hosts learn by DHCP.
type DHCP struct {
	Gateway    netip.Addr
	HostRoutes []HostRoute
}

// HostRoute is one of a subnet's host_routes.
type HostRoute struct {
	Destination netip.Prefix
	NextHop     netip.Addr
}

// Config is what a handler serves, and to whom.
type Config struct {
	Store Store // required

	// Authorize decides on every request but that for the version document. Nil denies them all.
	Authorize Authorizer
	// Describe, if set, returns the details of these subnets, by ID.
	Describe func(ctx context.Context, subnetIDs []string) (map[string]Details, error)
	// Logger gets a line for each update, and the errors that clients are not
	// shown. Nil discards them.
	Logger *slog.Logger
}

// New returns a handler for / and the paths under /v2.0/. It sets no deadline:
// limit the requests' contexts, as [http.TimeoutHandler] does.
func New(cfg Config) (http.Handler, error) {
	if cfg.Store == nil {
		return nil, errors.New("restapi: Config needs a Store")
	}
	if cfg.Authorize == nil {
		cfg.Authorize = func(*http.Request) error { return ErrForbidden }
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	a := &api{cfg}

	mux := http.NewServeMux()
	mux.Handle("/", a.route(nil))
	mux.Handle(versionsPattern, a.route(methods{http.MethodGet: listVersions}))
	for path, m := range map[string]methods{
		"/v2.0":                    {http.MethodGet: listResources},
		"/v2.0/subnets":            {http.MethodGet: a.listSubnets, http.MethodPost: createSubnet},
		"/v2.0/subnets/{id}":       {http.MethodGet: a.showSubnet, http.MethodPut: a.updateSubnet},
		"/v2.0/extensions":         {http.MethodGet: listExtensions},
		"/v2.0/extensions/{alias}": {http.MethodGet: showExtension},
	} {
		mux.Handle(path, a.route(m))
		mux.Handle(path+"/{$}", a.route(m))
		if !strings.HasSuffix(path, "}") { // a wildcard matches the suffix too
			mux.Handle(path+".json", a.route(m))
		}
	}
	return mux, nil
}

type api struct{ Config }

// object is a JSON object on its way out.
type object map[string]any

// methods holds what one path does, by HTTP method.
type methods map[string]func(*http.Request) (object, error)

func (a *api) route(m methods) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r = a.identify(w, r)
		trimFormat(r) // before the authorizer reads the ID
		body, err := a.answer(m, r)
		if err == nil {
			reply(w, http.StatusOK, body)
			return
		}
		f, hidden := classify(err)
		if hidden {
			a.logger(r.Context()).ErrorContext(r.Context(), "request failed", "route", r.Pattern, "error", err)
		}
		f.write(w)
	}
}

func (a *api) answer(m methods, r *http.Request) (object, error) {
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if public := r.Pattern == versionsPattern && method == http.MethodGet; !public {
		if err := a.Authorize(r); err != nil {
			return nil, err
		}
	}
	switch {
	case r.ContentLength > maxBody:
		return nil, errTooLarge
	case m == nil:
		return nil, fail(http.StatusNotFound, "HTTPNotFound", "There is no such resource; this API has /v2.0/subnets and /v2.0/extensions.")
	case m[method] == nil:
		// POST exists only to be refused in Neutron's way.
		allowed := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(name string) bool { return name == http.MethodPost })
		return nil, notAllowed(strings.Join(allowed, ", "))
	}
	return m[method](r)
}
