package restapi

import "net/http"

var extension = object{
	"alias":       "ovn-bgp",
	"name":        "OVN BGP",
	"description": "Adds leak_routes to subnets, which makes them reachable from the BGP fabric without NAT.",
	"updated":     "2026-12-25T00:00:00-00:00",
	"links":       []object{},
}

func listExtensions(*http.Request) (object, error) { //nolint:unparam // every route has this form
	return object{"extensions": []object{extension}}, nil
}

func showExtension(r *http.Request) (object, error) {
	if alias := r.PathValue("alias"); alias != extension["alias"] {
		return nil, fail(http.StatusNotFound, "HTTPNotFound", "There is no extension with the alias %.255q.", alias)
	}
	return object{"extension": extension}, nil
}
