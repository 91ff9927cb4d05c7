package restapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// scalars are the attributes that filter and sort a list.
var scalars = []string{"id", "network_id", "cidr", "ip_version", leakRoutes, "name", "project_id", "tenant_id"}

// text returns an attribute as it prints, or "" if the subnet lacks it.
func (o object) text(name string) string {
	switch value := o[name].(type) {
	case nil:
		return ""
	case string:
		return value
	default:
		return fmt.Sprint(value)
	}
}

// paging is the parameters that order a list and cut a page from it.
type paging struct {
	sortKeys, sortDirs []string // in pairs
	marker             string   // the ID of the subnet that the page follows
	reverse            bool     // the page comes before the marker instead, or ends the list
	limit              int      // zero is none
}

func (p paging) validate() error {
	if len(p.sortKeys) != len(p.sortDirs) {
		return badRequest("There are %d of sort_key and %d of sort_dir; give each key a direction, asc or desc.", len(p.sortKeys), len(p.sortDirs))
	}
	for i, key := range p.sortKeys {
		if !slices.Contains(scalars, key) {
			return badRequest("%.255q is not a sort_key; use one of %s.", key, strings.Join(scalars, ", "))
		}
		if dir := p.sortDirs[i]; dir != "asc" && dir != "desc" {
			return badRequest("sort_dir must be asc or desc, not %.255q.", dir)
		}
	}
	return nil
}

// compare orders subnets by the sort keys, and then by ID. Values compare as text, as
// they do in Neutron's database, so 10.10.0.0/24 comes before 10.2.0.0/24.
func (p paging) compare(a, b object) int {
	for i, key := range p.sortKeys {
		if order := cmp.Compare(a.text(key), b.text(key)); order != 0 {
			if p.sortDirs[i] == "desc" {
				return -order
			}
			return order
		}
	}
	return cmp.Compare(a.text("id"), b.text("id"))
}

// page returns one page, in order, of the subnets that match. The marker need not match.
func (p paging) page(subnets []object, matches func(object) bool) ([]object, error) {
	marker := object{"id": p.marker} // in order of ID, this is enough to place a subnet that has gone
	if p.marker != "" && len(p.sortKeys) > 0 && p.sortKeys[0] != "id" {
		i := slices.IndexFunc(subnets, func(s object) bool { return s.text("id") == p.marker })
		if i < 0 {
			return nil, subnetNotFound(p.marker)
		}
		marker = subnets[i]
	}
	pastMarker := func(s object) bool {
		if p.reverse {
			return p.compare(s, marker) < 0
		}
		return p.compare(s, marker) > 0
	}
	page := []object{}
	for _, s := range subnets {
		if matches(s) && (p.marker == "" || s.text("id") != p.marker && pastMarker(s)) {
			page = append(page, s)
		}
	}
	slices.SortFunc(page, p.compare)
	page = slices.CompactFunc(page, func(a, b object) bool { return a.text("id") == b.text("id") })
	switch {
	case p.limit == 0 || len(page) <= p.limit:
		return page, nil
	case p.reverse:
		return page[len(page)-p.limit:], nil
	}
	return page[:p.limit], nil
}

// links returns the links to a page's neighbours. As in Neutron, only a page that is not
// full lacks the link onward, so a link may lead to an empty page.
func (p paging) links(r *http.Request, page []object) (links []object) {
	add := func(rel string, reverse bool, edge int) {
		params := r.URL.Query()
		params.Del("marker")
		params.Del("page_reverse")
		if len(page) > 0 {
			params.Set("marker", page[edge].text("id"))
		}
		if reverse {
			params.Set("page_reverse", "True")
		}
		links = append(links, link(r, rel, r.URL.Path, params))
	}
	full := len(page) == p.limit
	if full || p.reverse {
		add("next", false, len(page)-1)
	}
	if full || !p.reverse {
		add("previous", true, 0)
	}
	return links
}
