package ovnfake

import (
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/database/inmemory"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/ovn-kubernetes/libovsdb/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/ovsclient"
)

func TestCopyOfADBIsEqualAndIndependent(t *testing.T) {
	db := New()
	c := smallCloud(t, db)
	c.transact(lab.Incus()...)
	db.SetVersion("25.03.0")
	before, writes := db.Dump(), db.Stats().Writes

	copied, err := Copy(t.Context(), db)
	require.NoError(t, err)
	assert.Equal(t, before, copied.Dump())
	assert.Equal(t, writes, db.Stats().Writes)

	other := NewCloud(t, copied)
	for range 20 {
		other.Switch("new")
	}
	for _, sw := range other.named(switchTable, "new") {
		assert.NotContains(t, before, sw.GoUUID, "a UUID was given out twice")
	}
	assert.Equal(t, before, db.Dump())
}

func TestCopyOfRealOVNAdvertisesWhatNorthdDoes(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	nb := ovn.Client(t)
	c := smallCloud(t, nb)
	c.Provider("dmz", "physnet2", 204).Connect("bgp", "198.51.100.1/24")
	link(c, "bgp", "net1")
	want := ovn.Advertised(t, "bgp")
	require.NotEmpty(t, want)

	conn, err := ovsclient.Dial(t.Context(), ovsclient.Options{Address: ovn.NB})
	require.NoError(t, err)
	defer conn.Close()
	for _, source := range []Transactor{nb, conn} {
		db, err := Copy(t.Context(), source)
		require.NoError(t, err)
		assert.Equal(t, want, db.Routes("bgp"), "through %T", source)
	}
}

// startInMemory returns a client of libovsdb's server. Its model lacks most tables
// and columns, and has a table and a column of its own, and a column of another
// type. Its schema also has tables that the model lacks.
func startInMemory(t *testing.T) client.Client {
	type strings = map[string]string
	models := map[string]model.Model{
		routerTable: &struct {
			UUID    string   `ovsdb:"_uuid"`
			Name    string   `ovsdb:"name"`
			Ports   []string `ovsdb:"ports"`
			Options strings  `ovsdb:"options"`
			Colour  string   `ovsdb:"colour"`
			Copp    string   `ovsdb:"copp"`
		}{},
		routerPortTable: &struct {
			UUID     string   `ovsdb:"_uuid"`
			Name     string   `ovsdb:"name"`
			MAC      string   `ovsdb:"mac"`
			Networks []string `ovsdb:"networks"`
		}{},
		switchTable: &struct {
			UUID  string   `ovsdb:"_uuid"`
			Name  string   `ovsdb:"name"`
			Ports []string `ovsdb:"ports"`
		}{},
		switchPortTable: &struct {
			UUID      string   `ovsdb:"_uuid"`
			Name      string   `ovsdb:"name"`
			Type      string   `ovsdb:"type"`
			Addresses []string `ovsdb:"addresses"`
			Options   strings  `ovsdb:"options"`
			Tag       *int     `ovsdb:"tag"`
		}{},
		"Hub": &struct {
			UUID string `ovsdb:"_uuid"`
			Name string `ovsdb:"name"`
		}{},
	}
	theirs := Schema()
	name := theirs.Tables[routerTable].Columns["name"]
	theirs.Tables[routerTable].Columns["colour"], theirs.Tables[routerTable].Columns["copp"] = name, name
	theirs.Tables["Hub"] = ovsdb.TableSchema{IsRoot: true, Columns: map[string]*ovsdb.ColumnSchema{"name": name}}
	delete(theirs.Tables, "Chassis_Template_Var")

	clientModel, err := model.NewClientDBModel(theirs.Name, models)
	require.NoError(t, err)
	serverModel, errs := model.NewDatabaseModel(theirs, clientModel)
	require.Empty(t, errs)
	quiet := logr.Discard()
	srv, err := server.NewOvsdbServer(inmemory.NewDatabase(map[string]model.ClientDBModel{theirs.Name: clientModel}, &quiet), &quiet, serverModel)
	require.NoError(t, err)
	socket, served := filepath.Join(lab.SocketDir(t), "nb.sock"), make(chan error, 1)
	go func() { served <- srv.Serve("unix", socket) }()
	require.Eventually(t, srv.Ready, time.Minute, time.Millisecond)
	t.Cleanup(func() {
		srv.Close()
		assert.NoError(t, <-served)
	})

	nb, err := client.NewOVSDBClient(clientModel, client.WithEndpoint("unix:"+socket), client.WithLogger(&quiet))
	require.NoError(t, err)
	require.NoError(t, nb.Connect(t.Context()))
	t.Cleanup(nb.Close)
	return nb
}

func TestCopyOfLibovsdbsServerWithAnotherSchema(t *testing.T) {
	nb := startInMemory(t)
	c := NewCloud(t, nb)
	c.BGPRouter("bgp", "203.0.113.1/24")
	c.Switch("net1")
	c.Attach("bgp", "net1", "10.0.1.1/24")
	c.Port("net1", "vm1", "10.0.1.5")
	c.create("Hub", obj{"name": "hub"})
	edit(c, routerTable, "bgp", obj{"colour": "red", "copp": "not a UUID"})
	edit(c, switchPortTable, "vm1", obj{"tag": 5000}) // out of range

	db, err := Copy(t.Context(), nb)
	require.NoError(t, err)
	assert.Equal(t, prefixes(t, "10.0.1.1", "10.0.1.5", "203.0.113.1"), db.Routes("bgp"))
	assert.Equal(t, "bgp -> net1 -> vm1", db.Trace("bgp", netip.MustParseAddr("10.0.1.5")).String())
	assert.Contains(t, db.Dump(), "tag=5000")
}

// A transactorFunc is a database that a test plays by hand.
type transactorFunc func(ops) ([]ovsdb.OperationResult, error)

func (f transactorFunc) Transact(_ context.Context, txn ...op) ([]ovsdb.OperationResult, error) {
	return f(txn)
}

func TestCopyLeavesOutReferencesToATableThatIsMissing(t *testing.T) {
	db := New()
	smallCloud(t, db)
	copied, err := Copy(t.Context(), transactorFunc(func(txn ops) ([]ovsdb.OperationResult, error) {
		if txn[0].Table == gatewayChassisTable {
			txn[0].Table = "Hub"
		}
		return db.Transact(t.Context(), txn...)
	}))
	require.NoError(t, err)
	assert.Contains(t, db.Dump(), "gateway_chassis")
	assert.NotContains(t, copied.Dump(), "gateway_chassis")
}

func TestCopyNeverTakesAFailureForAMissingTable(t *testing.T) {
	db, errUnplugged := New(), errors.New("unplugged")
	for failing := range len(schema) + 1 {
		calls := 0
		_, err := Copy(t.Context(), transactorFunc(func(txn ops) ([]ovsdb.OperationResult, error) {
			if calls++; calls == failing+1 {
				return nil, errUnplugged
			}
			return db.Transact(t.Context(), txn...)
		}))
		require.ErrorIs(t, err, errUnplugged)
	}

	_, err := Copy(t.Context(), lab.Start(t, lab.Options{NoNorthd: true}).SBClient(t))
	assert.ErrorContains(t, err, "no table Logical_Router")
}
