package restapi

import "net/http"

// versionsPattern matches the path of the version document, which clients read before
// they send a token.
const versionsPattern = "/{$}"

func listVersions(r *http.Request) (object, error) { //nolint:unparam // every route has this form
	return object{"versions": []object{{"id": "v2.0", "status": "CURRENT", "links": []object{link(r, "self", "/v2.0/", nil)}}}}, nil
}

func listResources(r *http.Request) (object, error) { //nolint:unparam // every route has this form
	return object{"resources": []object{{"name": "subnet", "collection": "subnets", "links": []object{link(r, "self", "/v2.0/subnets", nil)}}}}, nil
}
