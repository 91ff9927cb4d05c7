package neutron_test

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// listing returns one of Neutron's own API listings.
func listing[T any](t *testing.T, name string) []T {
	var body map[string][]T
	require.NoError(t, json.Unmarshal(lab.NeutronFile(t, name+".json"), &body))
	require.NotEmpty(t, body[name])
	return body[name]
}

// rig is the Neutron cloud on the fake, with a manager.
type rig struct {
	*testing.T
	db *ovnfake.DB
	m  *lifecycle.Manager
}

// newRig loads the cloud, after letting edit rewrite each row's external_ids.
func newRig(t *testing.T, edit func(table string, ids map[string]string)) rig {
	ops := lab.NeutronCloud(t)
	for _, op := range ops {
		if ids := wire.Row(op.Row).Map("external_ids"); edit != nil && len(ids) > 0 {
			edit(op.Table, ids)
			op.Row["external_ids"] = wire.Map(ids)
		}
	}
	db := ovnfake.NewEmpty()
	lab.Transact(t, db, ops...)
	m, err := lifecycle.New(db, lifecycle.Config{})
	require.NoError(t, err)
	return rig{t, db, m}
}

func (r rig) cloud() *neutron.Cloud {
	c, err := neutron.Read(r.Context(), r.db)
	require.NoError(r, err)
	return c
}

func (r rig) choose(ref string) neutron.Choice {
	c := r.cloud()
	s, err := c.Find(ref)
	require.NoError(r, err)
	choices, err := neutron.Choose(r.Context(), r.m, c, s.ID)
	require.NoError(r, err)
	return choices[0]
}

func (r rig) enable(ref string) leak.Leak {
	res, err := r.m.Enable(r.Context(), r.choose(ref).Subnet)
	require.NoError(r, err)
	return res.Added[0]
}

// routerPort returns the port of a router that has an address in cidr.
func (r rig) routerPort(routerID, cidr string) wire.Row {
	for _, p := range wire.Rows(lab.Transact(r, r.db, wire.Select(wire.RouterPort, []string{"name", "networks", "external_ids"}))[0]) {
		for _, n := range wire.ParsePrefixes(p.Strings("networks")) {
			if n.Masked() == netip.MustParsePrefix(cidr) && strings.HasSuffix(p.Key("external_ids", "neutron:router_name"), routerID) {
				return p
			}
		}
	}
	r.Fatalf("router %s has no port in %s", routerID, cidr)
	return nil
}

func (r rig) removePort(routerID, cidr string) {
	lab.Transact(r, r.db, wire.Mutate(wire.Router, wire.Equal("name", "neutron-"+routerID), wire.Remove("ports", wire.Refs(r.routerPort(routerID, cidr).UUID()))))
}

func (r rig) addGateway(routerID, addr string) {
	uuid := wire.NewUUID()
	lab.Transact(r, r.db,
		wire.Insert(wire.RouterPort, uuid, ovsdb.Row{
			"name": "lrp-" + uuid, "mac": "fa:16:3e:00:00:01", "networks": wire.Set(addr),
			"external_ids": wire.Map(map[string]string{"neutron:is_ext_gw": "True", "neutron:router_name": routerID}),
		}),
		wire.Mutate(wire.Router, wire.Equal("name", "neutron-"+routerID), wire.Add("ports", wire.Refs(uuid))))
}

func (r rig) update(table, name string, row ovsdb.Row) {
	op := ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: table, Where: []ovsdb.Condition{wire.Equal("name", name)}, Row: row}
	require.Equal(r, 1, lab.Transact(r, r.db, op)[0].Count)
}

func (r rig) delete(table, name string) {
	op := ovsdb.Operation{Op: ovsdb.OperationDelete, Table: table, Where: []ovsdb.Condition{wire.Equal("name", name)}}
	require.Equal(r, 1, lab.Transact(r, r.db, op)[0].Count)
}

const public = "203.0.113.0/24"
