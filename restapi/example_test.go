package restapi_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/restapi"
)

// inventory is the simplest resolver: a host's subnets, by ID.
type inventory map[string]leak.Subnet

func (in inventory) Subnet(_ context.Context, id string) (leak.Subnet, bool, error) {
	s, ok := in[id]
	return s, ok, nil
}

func (in inventory) Subnets(context.Context) ([]leak.Subnet, error) {
	return slices.Collect(maps.Values(in)), nil
}

// add puts a subnet behind router r1, on a network of its own.
func (in inventory) add(cloud *ovnfake.Cloud, id, gateway string) {
	cloud.Switch("net-" + id)
	cloud.Attach("r1", "net-"+id, gateway)
	in[id] = leak.Subnet{
		ID:      id,
		CIDR:    netip.MustParsePrefix(gateway).Masked(),
		Network: leak.Network{ID: "net-" + id, Type: leak.Geneve, Switch: "net-" + id},
		Router:  leak.Router{ID: "r1", Gateways: []netip.Addr{netip.MustParseAddr("203.0.113.10")}},
	}
}

// logTB lets an example build a cloud without a *testing.T.
type logTB struct{ *log.Logger }

func (logTB) Helper() {}

// exampleCloud returns a database with two overlapping subnets, and its manager.
func exampleCloud() (*ovnfake.DB, inventory, *lifecycle.Manager) {
	nb, subnets := ovnfake.New(), inventory{}
	cloud := ovnfake.NewCloud(logTB{log.Default()}, nb)
	cloud.BGPRouter("bgp-lr-main", "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24")
	subnets.add(cloud, "web", "10.0.1.1/24")
	subnets.add(cloud, "wide", "10.0.0.1/16")
	cloud.Port("net-web", "vm1", "10.0.1.5")
	manager, err := lifecycle.New(nb, lifecycle.Config{})
	if err != nil {
		log.Fatal(err)
	}
	return nb, subnets, manager
}

// send makes a request with the token "secret".
func send(api http.Handler, method, path, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("X-Auth-Token", "secret")
	w := httptest.NewRecorder()
	api.ServeHTTP(w, r)
	return w
}

func ExampleNew() {
	_, subnets, manager := exampleCloud()
	api, err := restapi.New(restapi.Config{Store: restapi.ManagerStore(manager, subnets), Authorize: restapi.AdminToken("secret")})
	if err != nil {
		log.Fatal(err)
	}
	for _, id := range []string{"web", "wide"} {
		w := send(api, http.MethodPut, "/v2.0/subnets/"+id, `{"subnet": {"leak_routes": true}}`)
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 {"subnet":{"allocation_pools":[],"cidr":"10.0.1.0/24","dns_nameservers":[],"host_routes":[],"id":"web","ip_version":4,"leak_routes":true,"network_id":"net-web","service_types":[],"tags":[]}}
	// 409 {"NeutronError":{"detail":"","message":"subnet \"wide\": 10.0.0.0/16 overlaps 10.0.1.0/24 of leaked subnet \"web\"; stop leaking that subnet, or use another range","type":"LeakRoutesOverlap"}}
}

// This policy lets the token's holder read, and nobody write.
func ExampleAuthorizer() {
	_, subnets, manager := exampleCloud()
	known := restapi.AdminToken("secret")
	api, err := restapi.New(restapi.Config{Store: restapi.ManagerStore(manager, subnets), Authorize: func(r *http.Request) error {
		if err := known(r); err != nil || r.Method == http.MethodGet {
			return err
		}
		return restapi.ErrForbidden
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(send(api, http.MethodGet, "/v2.0/subnets/web", "").Code)
	fmt.Println(send(api, http.MethodPut, "/v2.0/subnets/web", `{"subnet": {"leak_routes": true}}`).Code)
	// Output:
	// 200
	// 403
}

// ownTable keeps the flag as a host with its own database would: it decides
// with a [leak.Domain], and leaves OVN for later. It is for one goroutine.
type ownTable struct {
	inventory
	domain leak.Domain
}

func (t *ownTable) Leaked(_ context.Context, id string) (bool, error) {
	_, leaked := t.domain.Lookup(id)
	return leaked, nil
}

func (t *ownTable) LeakedIDs(context.Context) (ids []string, _ error) {
	for l := range t.domain.All() {
		ids = append(ids, l.SubnetID)
	}
	return ids, nil
}

func (t *ownTable) SetLeaked(_ context.Context, id string, leaked bool) (s leak.Subnet, _ []leak.Finding, err error) {
	s, known := t.inventory[id]
	switch {
	case !known:
		err = restapi.ErrNotFound
	case leaked:
		err = t.domain.Admit("host", s)
	default:
		t.domain.Delete(id)
	}
	return s, nil, err
}

func ExampleStore() {
	_, subnets, _ := exampleCloud()
	api, err := restapi.New(restapi.Config{Store: &ownTable{inventory: subnets}, Authorize: restapi.AdminToken("secret")})
	if err != nil {
		log.Fatal(err)
	}
	for _, id := range []string{"web", "wide", "other"} {
		fmt.Println(id, send(api, http.MethodPut, "/v2.0/subnets/"+id, `{"subnet": {"leak_routes": true}}`).Code)
	}
	fmt.Print(send(api, http.MethodGet, "/v2.0/subnets?leak_routes=true&fields=id", "").Body)
	// Output:
	// web 200
	// wide 409
	// other 404
	// {"subnets":[{"id":"web"}]}
}
