package restapi

import (
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// query is the parameters of a list.
type query struct {
	filters map[string][]string // by attribute, the values that match, as they print
	fields  []string
	paging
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
	return q, q.validate()
}

func (q *query) add(name, value string) (err error) {
	switch name {
	case "fields":
		q.fields = append(q.fields, value)
		return nil
	case "marker":
		q.marker = value
		return nil
	case "sort_key":
		q.sortKeys = appendGiven(q.sortKeys, value)
		return nil
	case "sort_dir":
		q.sortDirs = appendGiven(q.sortDirs, value)
		return nil
	case "page_reverse":
		q.reverse = strings.EqualFold(value, "true") // Neutron takes no other spelling here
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
	}
	if !slices.Contains(scalars, name) {
		return badRequest("%.255q is not a parameter of this list; use %s, fields, sort_key, sort_dir, limit, marker or page_reverse.",
			name, strings.Join(scalars, ", "))
	}
	q.filters[name] = append(q.filters[name], value)
	return nil
}

// appendGiven appends a value unless it is empty.
func appendGiven(values []string, value string) []string {
	if value == "" {
		return values
	}
	return append(values, value)
}

func (q *query) matches(subnet object) bool {
	for name, values := range q.filters {
		if !slices.Contains(values, subnet.text(name)) {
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
	ids := make([]string, len(subnets))
	for i, s := range subnets {
		ids[i] = s.ID
	}
	details, err := a.describe(ctx, slices.Compact(slices.Sorted(slices.Values(ids)))...)
	if err != nil {
		return nil, err
	}
	all := make([]object, len(subnets))
	for i, s := range subnets {
		all[i] = render(s, details[s.ID], leaked[s.ID])
	}

	page, err := q.page(all, q.matches)
	if err != nil {
		return nil, err
	}
	body := object{"subnets": page}
	if q.limit > 0 {
		body["subnets_links"] = q.links(r, page)
	}
	for i, subnet := range page { // last, since the links need the IDs
		page[i] = subnet.pick(q.fields)
	}
	return body, nil
}
