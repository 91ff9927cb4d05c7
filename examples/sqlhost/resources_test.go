package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryRouteNeedsTheToken(t *testing.T) {
	h, _, _ := onFake(t)
	h.expect(200, "PUT subnets/web", on)
	concrete := strings.NewReplacer("/v2.0/", "", "{id}", "web", "{subnet}", "web")
	for pattern := range (resources{}).routes() {
		assert.Equal(t, 401, h.send("wrong", concrete.Replace(pattern), "").Code, pattern)
	}
	assert.Equal(t, 401, h.send("", "PUT subnets/web", off).Code)
	assert.Equal(t, "web", h.flags())
}

func TestBadRequestsSayWhyAndChangeNothing(t *testing.T) {
	h, nb, _ := onFake(t)
	h.expect(200, "PUT subnets/web", on)
	for _, c := range []struct {
		status              int
		request, body, want string
	}{
		{400, "POST networks", `{`, "bad request body"},
		{400, "POST networks", `{}`, "id is empty"},
		{400, "POST routers", `{"router": {"id": "` + strings.Repeat("r", 37) + `"}}`, "at most 36"},
		{400, "POST subnets", `{"subnet": {"id": "s", "network_id": "web", "cidr": "10.9.0.1/24"}}`, "host bits"},
		{400, "POST subnets", `{"subnet": {"id": "s", "network_id": "web", "cidr": "10.9.0.0/24", "leak_routes": true}}`, "leak_routes"},
		{400, "PUT routers/web/gateway", gateway(""), "unicast"},
		{400, "PUT routers/web/gateway", `{}`, "unicast"},
		{404, "PUT routers/nothing/gateway", gateway("203.0.113.40"), "no such"},
		{404, "DELETE subnets/nothing", "", "no such"},
		{404, "DELETE routers/db/interfaces/web", "", "no such"}, // after BEFORE_DELETE, which is rolled back
		{409, "POST networks", `{"network": {"id": "web"}}`, "taken"},
		{409, "POST subnets", `{"subnet": {"id": "s", "network_id": "nothing", "cidr": "10.9.0.0/24"}}`, "network that exists"},
		{409, "PUT routers/db/interfaces/web", "", "no router yet"},
		{409, "PUT routers/web/gateway", gateway("203.0.113.30"), "in use"},
		{409, "DELETE routers/web", "", "has interfaces"},
	} {
		assert.Contains(t, h.expect(c.status, c.request, c.body), c.want)
	}
	assert.Equal(t, "web", h.flags())
	assert.Equal(t, "vm1", nb.Trace(bgpRouter, vm).Port)
}

func TestADeletedRouterGivesUpItsGateway(t *testing.T) {
	h, _, _ := onFake(t)
	h.expect(204, "DELETE routers/db/interfaces/db", "")
	h.expect(204, "DELETE routers/db", "")
	h.expect(204, "PUT routers/web/gateway", gateway("203.0.113.30"))
}
