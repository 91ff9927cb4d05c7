package restapi

import (
	"encoding/json"
	"maps"
	"net/url"
	"strings"
)

// pageLink leads to another page of a list. The proxy edits Neutron's, and never follows one.
type pageLink struct {
	Rel  string `json:"rel"`
	Href string `json:"href"`
}

func (a answer) links() (links []pageLink) {
	_ = json.Unmarshal(a.body["subnets_links"], &links) // there may be none
	return links
}

func (l pageLink) params() url.Values {
	_, query, _ := strings.Cut(l.Href, "?")
	params, _ := url.ParseQuery(query)
	return params
}

// withQuery returns the link's URL with another query. The parameters that choose the page come
// from paging, and the rest are those that the client asked with.
func (l pageLink) withQuery(asked, paging url.Values) string {
	params := maps.Clone(asked)
	for _, name := range []string{"limit", "marker", "page_reverse"} {
		if params[name] = paging[name]; !paging.Has(name) {
			delete(params, name)
		}
	}
	base, _, _ := strings.Cut(l.Href, "?")
	return base + "?" + params.Encode()
}

// linksAround returns the links of a page, at the address of one of Neutron's. As there, a page
// that is not full has no link onward, and the link back from an empty one has no marker.
func linksAround(page []members, model pageLink, asked url.Values, reverse, full bool) (links []pageLink) {
	var first, last []string
	if len(page) > 0 {
		first, last = []string{page[0].text("id")}, []string{page[len(page)-1].text("id")}
	}
	if full || reverse {
		links = append(links, pageLink{"next", model.withQuery(asked, url.Values{"limit": asked["limit"], "marker": last})})
	}
	if full || !reverse {
		links = append(links, pageLink{"previous", model.withQuery(asked, url.Values{"limit": asked["limit"], "marker": first, "page_reverse": {"True"}})})
	}
	return links
}
