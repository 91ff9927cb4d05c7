package restapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/ovnleak/ovnleak/leak"
)

// query is the parameters of a list.
type query struct {
	filters map[string][]string // by attribute, the values that match, as they print
	fields  []string
	marker  string // the last ID of the page before
	limit   int    // zero is none
}

func parseQuery(raw string) (query, error) {
	params, err := url.ParseQuery(raw)
	if err != nil {
		return query{}, badRequest("The query string is malformed: %v.", err)
	}
	q := query{filters: map[string][]string{}}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		for _, value := range params[name] {
			if err := q.add(name, value); err != nil {
				return query{}, err
			}
		}
	}
	return q, nil
}

func (q *query) add(name, value string) (err error) {
	switch name {
	case "fields":
		q.fields = append(q.fields, value)
		return nil
	case "marker":
		q.marker = value
		return nil
	case "limit":
		if q.limit, err = strconv.Atoi(value); err != nil || q.limit < 0 {
			return badRequest("limit must be a whole number, not %.255q.", value)
		}
		return nil
	case leakRoutes:
		leaked, err := parseBool(value)
		if err != nil {
			return err
		}
		value = strconv.FormatBool(leaked)
	case "cidr":
		cidr, err := netip.ParsePrefix(value)
		if err != nil {
			return badRequest("cidr must be a prefix such as 10.0.0.0/24, not %.255q.", value)
		}
		value = cidr.String()
	case "ip_version":
		if value != "4" && value != "6" {
			return badRequest("ip_version must be 4 or 6, not %.255q.", value)
		}
	case "id", "network_id", "name", "project_id", "tenant_id":
	default:
		return badRequest("%.255q is not a parameter of this list; use id, network_id, cidr, ip_version, "+
			"leak_routes, name, project_id, fields, limit or marker.", name)
	}
	q.filters[name] = append(q.filters[name], value)
	return nil
}

func (q *query) matches(subnet object) bool {
	for name, values := range q.filters {
		if !slices.Contains(values, fmt.Sprint(cmp.Or(subnet[name], ""))) {
			return false
		}
	}
	return true
}

func (a *api) listSubnets(r *http.Request) (object, error) {
	ctx := r.Context()
	q, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	subnets, err := a.Store.Subnets(ctx)
	if err != nil {
		return nil, err
	}
	leakedIDs, err := a.Store.LeakedIDs(ctx)
	if err != nil {
		return nil, err
	}
	leaked := make(map[string]bool, len(leakedIDs))
	for _, id := range leakedIDs {
		leaked[id] = true
	}
	byID := make(map[string]leak.Subnet, len(subnets))
	for _, s := range subnets {
		if s.ID > q.marker {
			byID[s.ID] = s
		}
	}
	ids := slices.Sorted(maps.Keys(byID))
	details, err := a.describe(ctx, ids...)
	if err != nil {
		return nil, err
	}

	page, last := []object{}, ""
	for _, id := range ids {
		subnet := render(byID[id], details[id], leaked[id])
		if !q.matches(subnet) {
			continue
		}
		if q.limit > 0 && len(page) == q.limit {
			return object{"subnets": page, "subnets_links": []object{{"rel": "next", "href": pageAfter(r, last)}}}, nil
		}
		page, last = append(page, subnet.pick(q.fields)), id
	}
	return object{"subnets": page}, nil
}

// pageAfter returns the URL of r with another marker.
func pageAfter(r *http.Request, id string) string {
	next := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path}
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		next.Path = sent.Path // with any prefix that the host has stripped
	}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		next.Scheme = "https"
	}
	params := r.URL.Query()
	params.Set("marker", id)
	next.RawQuery = params.Encode()
	return next.String()
}
