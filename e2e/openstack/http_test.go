package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience bounds every wait. Python starts slowly on a busy machine.
const patience = 3 * time.Minute

// eventually calls check until it passes.
func eventually(t testing.TB, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 100*time.Millisecond)
}

// api is a server, as one caller uses it.
type api struct {
	url, token string
	header     [2]string // one more header's name and value, if any
}

func (a api) at(url string) api { a.url = url; return a }

func (a api) with(name, value string) api { a.header = [2]string{name, value}; return a }

type reply struct {
	status int
	header http.Header
	body   string
}

// send makes one request. Its body is formatted as by fmt.Sprintf.
func (a api) send(t require.TestingT, method, path, body string, args ...any) reply {
	req, err := http.NewRequest(method, a.url+path, strings.NewReader(fmt.Sprintf(body, args...)))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/json")
	if a.token != "" {
		req.Header.Set("X-Auth-Token", a.token)
	}
	if name, value := a.header[0], a.header[1]; name != "" {
		req.Header.Set(name, value)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

// must is send for a request that has to succeed.
func (a api) must(t require.TestingT, method, path, body string, args ...any) reply {
	r := a.send(t, method, path, body, args...)
	require.Less(t, r.status, http.StatusMultipleChoices, "%s %s: %s", method, path, r.body)
	return r
}

func (a api) get(t require.TestingT, path string) reply { return a.must(t, http.MethodGet, path, "") }

// create posts a resource of a kind such as "network", and returns its ID.
func (a api) create(t testing.TB, kind, attributes string, args ...any) string {
	t.Helper()
	r := a.must(t, http.MethodPost, "/"+kind+"s", `{%q: {%s}}`, kind, fmt.Sprintf(attributes, args...))
	return member[struct{ ID string }](t, r, kind).ID
}

// update sends a subnet's new attributes.
func (a api) update(t require.TestingT, id, attributes string) reply {
	return a.send(t, http.MethodPut, "/subnets/"+id, `{"subnet": {%s}}`, attributes)
}

// subnet is what the tests read of one. LeakRoutes is nil where the attribute is absent.
type subnet struct {
	ID, Name   string
	Revision   int   `json:"revision_number"`
	LeakRoutes *bool `json:"leak_routes"`
}

func (a api) subnet(t require.TestingT, id string) subnet {
	return member[subnet](t, a.get(t, "/subnets/"+id), "subnet")
}

func (a api) leaked(t require.TestingT, id string) bool {
	s := a.subnet(t, id)
	require.NotNil(t, s.LeakRoutes, "the subnet has no leak_routes")
	return *s.LeakRoutes
}

// member decodes one member of a reply. It returns the zero value if there is none.
func member[T any](t require.TestingT, r reply, name string) (value T) {
	if raw, ok := decode[map[string]json.RawMessage](t, r.body)[name]; ok {
		return decode[T](t, string(raw))
	}
	return value
}

func decode[T any](t require.TestingT, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func requireStatus(t require.TestingT, want int, r reply) {
	require.Equal(t, want, r.status, r.body)
}
