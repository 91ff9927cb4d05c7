package restapi_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzBody(f *testing.F) {
	for _, body := range []string{
		on, off, `{"subnet": {}}`, "\uFEFF" + `{"subnet": {"leak_routes": " YES "}}`, `{"subnet": {"leak_routes": 0}}`,
		`{"subnet": {"leak_routes": null}}`, `{"subnet": {"leak_routes": true, "name": "x"}}`, `{"subnets": [{"leak_routes": true}]}`,
	} {
		f.Add(body, false)
		f.Add(body, true)
	}
	f.Fuzz(func(t *testing.T, body string, before bool) {
		r := newRig(t)
		if before {
			require.Equal(t, http.StatusOK, send(r, http.MethodPut, web, on).Code)
		}
		writes := r.nb.Stats().Writes
		created := send(r, http.MethodPost, "/v2.0/subnets", body)
		require.Contains(t, []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge}, created.Code)

		w := send(r, http.MethodPut, web, body)
		var answer struct {
			Subnet struct {
				LeakRoutes bool `json:"leak_routes"`
			}
			NeutronError struct{ Type, Message string }
		}
		require.NoError(t, json.Unmarshal(w.Body.Bytes(), &answer))
		want, valid := meaning(body, before)
		if !valid {
			require.Contains(t, []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}, w.Code)
			message := refused(t, w, w.Code, answer.NeutronError.Type)
			require.Less(t, len(message), 4096, "the message repeats too much of the request")
			require.Equal(t, writes, r.nb.Stats().Writes, "a refused request wrote")
			return
		}
		require.Equal(t, http.StatusOK, w.Code, w.Body.String())
		require.Equal(t, want, answer.Subnet.LeakRoutes)
		require.Equal(t, want, r.webIsLeaked(t))
	})
}

// meaning returns the flag after an update, by the package's documentation.
func meaning(body string, before bool) (leaked, valid bool) {
	var request map[string]any
	text := strings.TrimPrefix(body, "\uFEFF")
	d := json.NewDecoder(strings.NewReader(text))
	if d.UseNumber(); len(body) > 64<<10 || !json.Valid([]byte(text)) || d.Decode(&request) != nil {
		return false, false
	}
	subnet, ok := request["subnet"].(map[string]any)
	if len(subnet) != 1 {
		return before, ok && len(subnet) == 0
	}
	var spelling string
	switch v := subnet["leak_routes"].(type) {
	case bool:
		return v, true
	case json.Number:
		spelling = v.String()
	case string:
		spelling = strings.ToLower(strings.TrimSpace(v))
	}
	leaked, valid = map[string]bool{
		"true": true, "t": true, "yes": true, "y": true, "on": true, "1": true,
		"false": false, "f": false, "no": false, "n": false, "off": false, "0": false,
	}[spelling]
	return leaked, valid
}
