package restapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const maxBody = 64 << 10

// members is a JSON object on its way in. Unlike a struct, it minds case.
type members map[string]json.RawMessage

func readBody(r *http.Request) (members, error) {
	if r.Body == nil {
		return parseBody(nil)
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if tooLarge := (*http.MaxBytesError)(nil); errors.As(err, &tooLarge) {
		return nil, errTooLarge
	} else if err != nil {
		return nil, badRequest("The request body did not arrive whole; send it again.")
	}
	return parseBody(data)
}

const sampleBody = `{"subnet": {"leak_routes": true}}`

func parseBody(data []byte) (members, error) {
	var body members
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &body)
	if syntax := (*json.SyntaxError)(nil); errors.As(err, &syntax) {
		return nil, fail(http.StatusBadRequest, "MalformedRequestBody",
			"The request body is not JSON (%v, at byte %d); send %s.", syntax, syntax.Offset, sampleBody)
	} else if err != nil {
		return nil, badRequest("The request body is not a JSON object; send %s.", sampleBody)
	}
	return body, nil
}

// parseUpdate returns the value that a PUT sets, and whether it sets one.
func parseUpdate(body members) (leaked, given bool, err error) {
	var subnet members
	if json.Unmarshal(body["subnet"], &subnet) != nil || subnet == nil {
		return false, false, badRequest(`The request body has no "subnet" object; send %s.`, sampleBody)
	}
	for _, name := range slices.Sorted(maps.Keys(subnet)) {
		if name != leakRoutes {
			return false, false, badRequest("The attribute %.255q cannot be updated here; send only leak_routes.", name)
		}
	}
	raw, given := subnet[leakRoutes]
	if !given {
		return false, false, nil
	}
	text := string(raw)
	_ = json.Unmarshal(raw, &text) // a string loses its quotes, and anything else stays as written
	leaked, err = parseBool(text)
	return leaked, true, err
}

// parseBool reads the spellings that Neutron does, which are those of
// oslo.utils' bool_from_string.
func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fail(http.StatusBadRequest, "InvalidInput", "leak_routes is a boolean, and %.255q is not; use true or false.", text)
}

// createsLeak reports whether a POST, of one subnet or several, has leak_routes.
func createsLeak(body members) bool {
	var subnets []members
	var one members
	_ = json.Unmarshal(body["subnets"], &subnets) // the request is refused whatever its form
	_ = json.Unmarshal(body["subnet"], &one)
	return slices.ContainsFunc(append(subnets, one), func(s members) bool { return s[leakRoutes] != nil })
}
