package restapi_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/restapi"
)

const (
	bgpRouter = "bgp-lr-main"
	web       = "/v2.0/subnets/web"
	on        = `{"subnet": {"leak_routes": true}}`
	off       = `{"subnet": {"leak_routes": false}}`
)

// rig is the API on the fake, with the subnets app, v6, web and wide.
type rig struct {
	http.Handler
	nb      *ovnfake.DB
	cloud   *ovnfake.Cloud
	subnets inventory
	manager *lifecycle.Manager
	log     strings.Builder
}

func newRig(t *testing.T, edits ...func(*restapi.Config)) *rig {
	t.Helper()
	r := &rig{}
	r.nb, r.subnets, r.manager = exampleCloud()
	r.cloud = ovnfake.NewCloud(t, r.nb)
	r.subnets.add(r.cloud, "app", "10.2.0.1/24")
	r.subnets.add(r.cloud, "v6", "2001:db8:a::1/64")
	cfg := restapi.Config{
		Store: restapi.ManagerStore(r.manager, r.subnets), Authorize: restapi.AdminToken("secret"),
		Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
		Describe: func(context.Context, []string) (map[string]restapi.Details, error) {
			return map[string]restapi.Details{"web": {Name: "my-subnet", ProjectID: "alpha"}}, nil
		},
	}
	for _, edit := range edits {
		edit(&cfg)
	}
	var err error
	r.Handler, err = restapi.New(cfg)
	require.NoError(t, err)
	return r
}

func (r *rig) webIsLeaked(t *testing.T) bool {
	t.Helper()
	_, leaked, err := r.manager.Lookup(t.Context(), "web")
	require.NoError(t, err)
	return leaked
}

// refused checks an answer's status and envelope, and returns its message.
func refused(t *testing.T, w *httptest.ResponseRecorder, status int, kind string) string {
	t.Helper()
	assert.Equal(t, status, w.Code, w.Body.String())
	assert.Equal(t, "application/json", w.Header().Get("Content-Type"))
	var body map[string]map[string]string
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &body))
	message := body["NeutronError"]["message"]
	assert.NotEmpty(t, message)
	assert.Equal(t, map[string]map[string]string{"NeutronError": {"type": kind, "message": message, "detail": ""}}, body)
	return message
}
