package nbserver_test

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/ovnfake/nbserver"
)

// onBoth runs a test against a real ovsdb-server, which shows that it expects the right things, and against ours.
func onBoth(t *testing.T, test func(t *testing.T, endpoint string)) {
	t.Run("ovsdb-server", func(t *testing.T) { test(t, lab.StartServer(t).Address) })
	t.Run("nbserver", func(t *testing.T) { test(t, serve(t, ovnfake.NewEmpty())) })
}

// committer returns a function that commits what a method of a client's API returns.
func committer(t *testing.T, nb client.Client) func([]ovsdb.Operation, error) {
	return func(ops []ovsdb.Operation, err error) {
		t.Helper()
		require.NoError(t, err)
		lab.Transact(t, nb, ops...)
	}
}

// create inserts rows of any tables in one transaction. A row's UUID is a name by which the others refer to it.
func create(t *testing.T, nb client.Client, rows ...model.Model) {
	t.Helper()
	var ops []ovsdb.Operation
	for _, row := range rows {
		insert, err := nb.Create(row)
		require.NoError(t, err)
		ops = append(ops, insert...)
	}
	lab.Transact(t, nb, ops...)
}

// only returns the one row of a table in a client's cache.
func only[T any](t *testing.T, nb client.Client) *T {
	t.Helper()
	rows := cached[T](t, nb)
	require.Len(t, rows, 1)
	return &rows[0]
}

// catchUp returns once nb has heard of every commit so far, since a server sends updates ahead of a later answer.
func catchUp(t *testing.T, nb client.Client) {
	t.Helper()
	create(t, nb, &dns{Records: map[string]string{"marker": "192.0.2.1"}})
}

func switchNames(t *testing.T, nb client.Client) []string {
	t.Helper()
	var names []string
	for _, sw := range cached[logicalSwitch](t, nb) {
		names = append(names, sw.Name)
	}
	return names
}

func TestAHostWritesItsTablesAndFindsThemInItsCache(t *testing.T) {
	onBoth(t, func(t *testing.T, endpoint string) {
		nb := monitorAll(t, endpoint, hostModel())
		commit := committer(t, nb)
		tcp, coppName, tag := "tcp", "copp", 7
		create(t, nb,
			&logicalSwitch{Name: "node1", Ports: []string{"port"}, QoSRules: []string{"qos"}, DNSRecords: []string{"dns"}, Groups: []string{"group"}, Copp: &coppName},
			&switchPort{UUID: "port", Name: "web", Addresses: []string{"dynamic"}, Tag: &tag},
			&qos{UUID: "qos", Direction: "to-lport", Bandwidth: map[string]int{"rate": 4294967295, "burst": 10}},
			&dns{UUID: "dns", Records: map[string]string{"web": "10.0.0.5"}},
			&copp{UUID: coppName, Name: "default", Meters: map[string]string{"arp": "limit"}},
			&meterBand{UUID: "band", Action: "drop", Rate: 25},
			&meter{Name: "limit", Unit: "pktps", Bands: []string{"band"}},
			&loadBalancer{UUID: "lb", Name: "service", Protocol: &tcp, VIPs: map[string]string{"10.96.0.1:443": "10.0.0.5:6443"}},
			&loadBalancerGroup{UUID: "group", Name: "cluster", Members: []string{"lb"}},
			&policy{UUID: "policy", Priority: 101, Match: "ip4", Action: "allow"},
			&router{Name: "r1", Policies: []string{"policy"}, LoadBalancers: []string{"lb"}},
			&acl{UUID: "acl", Direction: "to-lport", Match: "ip", Action: "drop"},
			&portGroup{Name: "deny", Ports: []string{"port"}, ACLs: []string{"acl"}},
			&haChassis{UUID: "chassis", Name: "node1"},
			&chassisGroup{Name: "gateways", Members: []string{"chassis"}},
			&macBinding{Port: "rtoe", IP: "169.254.0.4", MAC: "0a:58:a9:fe:00:04"},
		)
		for table := range hostModel() {
			assert.Equal(t, 1, nb.Cache().Table(table).Len(), table)
		}
		sw, rule, lb, port := only[logicalSwitch](t, nb), only[qos](t, nb), only[loadBalancer](t, nb), only[switchPort](t, nb)
		assert.Equal(t, []string{port.UUID}, sw.Ports)
		assert.Equal(t, &only[copp](t, nb).UUID, sw.Copp)
		assert.Equal(t, map[string]int{"rate": 4294967295, "burst": 10}, rule.Bandwidth)

		rule.Bandwidth = map[string]int{"rate": 5}
		commit(nb.Where(rule).Update(rule, &rule.Bandwidth))
		assert.Equal(t, rule, only[qos](t, nb))
		port.Tag = nil
		commit(nb.Where(port).Update(port, &port.Tag))
		assert.Equal(t, port, only[switchPort](t, nb))
		commit(nb.Where(lb).Mutate(lb, model.Mutation{Field: &lb.VIPs, Mutator: "insert", Value: map[string]string{"10.96.0.2:80": ""}}))
		assert.Len(t, only[loadBalancer](t, nb).VIPs, 2)

		commit(nb.Where(lb).Delete())
		assert.Empty(t, only[router](t, nb).LoadBalancers, "a weak reference is cleared")
		commit(nb.Where(sw).Delete())
		assert.Empty(t, cached[qos](t, nb), "garbage is collected")
		assert.Empty(t, only[portGroup](t, nb).Ports)
	})
}

func TestFailuresReachTheClientAsResults(t *testing.T) {
	onBoth(t, func(t *testing.T, endpoint string) {
		nb := monitorAll(t, endpoint, hostModel())
		failures := func(ops ...ovsdb.Operation) (tags []string) {
			results, err := nb.Transact(t.Context(), ops...)
			require.NoError(t, err)
			for _, r := range results {
				tags = append(tags, r.Error)
			}
			return tags
		}

		// This is how ovn-kubernetes and kube-ovn keep a switch's name unique.
		sw := &logicalSwitch{Name: "node1"}
		wait, err := nb.WhereAny(sw, model.Condition{Field: &sw.Name, Function: "==", Value: sw.Name}).Wait("!=", new(int), sw, &sw.Name)
		require.NoError(t, err)
		insert, err := nb.Create(sw)
		require.NoError(t, err)
		assert.Equal(t, []string{"", ""}, failures(wait[0], insert[0]))
		assert.Equal(t, []string{"timed out", ""}, failures(wait[0], insert[0]))
		assert.Equal(t, []string{"node1"}, switchNames(t, nb))

		twins, err := nb.Create(&macBinding{Port: "p", IP: "192.0.2.1"}, &macBinding{Port: "p", IP: "192.0.2.1"})
		require.NoError(t, err)
		assert.Equal(t, []string{"", "", "constraint violation"}, failures(twins...))
	})
}

func TestAMonitorFollowsOnlyWhatItAsksForUntilCancelled(t *testing.T) {
	for _, method := range []string{ovsdb.ConditionalMonitorRPC, ovsdb.ConditionalMonitorSinceRPC} {
		t.Run(method, func(t *testing.T) {
			onBoth(t, func(t *testing.T, endpoint string) {
				writer := monitorAll(t, endpoint, hostModel())
				commit := committer(t, writer)
				commit(writer.Create(&logicalSwitch{Name: "a", ExternalIDs: map[string]string{"k": "v"}}, &logicalSwitch{Name: "x"}))

				nb := connect(t, endpoint, hostModel(), client.WithLeaderOnly(true))
				sw := &logicalSwitch{}
				named := func(name string) model.Condition {
					return model.Condition{Field: &sw.Name, Function: "==", Value: name}
				}
				monitor := nb.NewMonitor(client.WithConditionalTable(sw, []model.Condition{named("a")}, &sw.Name))
				monitor.Tables[0].Conditions = append(monitor.Tables[0].Conditions, ovsdb.NewCondition("name", "==", "b"))
				monitor.Method = method
				cookie, err := nb.Monitor(t.Context(), monitor)
				require.NoError(t, err)
				assert.Equal(t, []string{"a"}, switchNames(t, nb))
				assert.Empty(t, only[logicalSwitch](t, nb).ExternalIDs)

				commit(writer.WhereAny(sw, named("x")).Update(&logicalSwitch{Name: "b"}))
				commit(writer.WhereAny(sw, named("a")).Update(&logicalSwitch{Name: "y"}))
				catchUp(t, nb)
				assert.Equal(t, []string{"b"}, switchNames(t, nb))

				require.NoError(t, nb.MonitorCancel(t.Context(), cookie))
				commit(writer.Create(&logicalSwitch{Name: "a"}))
				catchUp(t, nb)
				assert.Equal(t, []string{"b"}, switchNames(t, nb))
				assert.NoError(t, nb.Echo(t.Context()))
			})
		})
	}
}

func TestAModelOfTheWholeRealSchemaCachesWhatItDoesFromOVSDBServer(t *testing.T) {
	ovn := lab.StartServer(t).Address
	models := generatedModel(connect(t, ovn, nil).Schema())
	for name, rows := range map[string][]ovsdb.Operation{"ovn-kubernetes": lab.OVNKubernetes(), "kube-ovn": lab.KubeOVN(), "Incus": lab.Incus()} {
		t.Run(name, func(t *testing.T) {
			theirs, ours := lab.StartServer(t).Address, serve(t, ovnfake.NewEmpty())
			var caches []map[string]map[string]model.Model
			for _, endpoint := range []string{theirs, ours} {
				early := monitorAll(t, endpoint, models)
				lab.Transact(t, early, rows...)
				caches = append(caches, contents(early), contents(monitorAll(t, endpoint, models)))
			}
			require.NotEmpty(t, caches[0]["Logical_Router_Port"])
			for _, cache := range caches[1:] {
				assert.Equal(t, caches[0], cache)
			}
		})
	}
}

// contents returns a client's cache by table and UUID, with sets in order.
func contents(nb client.Client) map[string]map[string]model.Model {
	tables := map[string]map[string]model.Model{}
	for table := range nb.Cache().DatabaseModel().Types() {
		tables[table] = nb.Cache().Table(table).Rows()
		for _, row := range tables[table] {
			for i, fields := 0, reflect.ValueOf(row).Elem(); i < fields.NumField(); i++ {
				if set, ok := fields.Field(i).Interface().([]string); ok {
					slices.Sort(set)
				}
			}
		}
	}
	return tables
}

func TestTheTestAndTheClientShareTheDatabase(t *testing.T) {
	db := ovnfake.New()
	nb := monitorAll(t, serve(t, db), hostModel())
	cloud := ovnfake.NewCloud(t, db)
	cloud.Router("r1")
	cloud.Switch("net1")
	cloud.Attach("r1", "net1", "10.0.1.1/24")
	catchUp(t, nb)
	assert.Equal(t, []string{"net1"}, switchNames(t, nb))

	ovnfake.NewCloud(t, nb).Port("net1", "vm1", "10.0.1.5")
	assert.Equal(t, "vm1", db.Trace("r1", netip.MustParseAddr("10.0.1.5")).Port)
}

func TestFaultsReachTheClient(t *testing.T) {
	db := ovnfake.New()
	nb := monitorAll(t, serve(t, db), hostModel())
	insert, err := nb.Create(&logicalSwitch{Name: "ours"})
	require.NoError(t, err)

	db.FailBeforeCommit(errors.New("unplugged"))
	_, err = nb.Transact(t.Context(), insert...)
	require.EqualError(t, err, "unplugged")
	assert.Empty(t, switchNames(t, nb))

	db.BeforeCommit(func() { ovnfake.NewCloud(t, nb).Switch("rival") })
	db.LoseReply(errors.New("reset"))
	_, err = nb.Transact(t.Context(), insert...)
	require.EqualError(t, err, "reset")
	assert.ElementsMatch(t, []string{"rival", "ours"}, switchNames(t, nb))
}

// dial returns a connection that the test speaks JSON-RPC on by hand.
func dial(t *testing.T, endpoint string) net.Conn {
	t.Helper()
	conn, err := net.Dial("unix", strings.TrimPrefix(endpoint, "unix:"))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func call(t *testing.T, conn net.Conn, method, params string) string {
	t.Helper()
	_, err := io.WriteString(conn, `{"id":1,"method":"`+method+`","params":[`+params+`]}`)
	require.NoError(t, err)
	var answer json.RawMessage
	require.NoError(t, json.NewDecoder(conn).Decode(&answer))
	return string(answer)
}

func TestBadRequestsAreRefusedAndTheSessionGoesOn(t *testing.T) {
	conn := dial(t, serve(t, ovnfake.New()))
	for _, tc := range []struct{ method, params, want string }{
		{"lock", `"ovn_northd"`, `"error":"unknown method"`},
		{"get_schema", `"OVN_Southbound"`, "unknown database"},
		{"transact", ``, "needs more than 0 parameters"},
		{"transact", `"OVN_Northbound", 7`, "parameter 1 of transact"},
		{"transact", `"OVN_Northbound", {"op":"insert","table":"DNS","row":{"records":["map",7]}}`, "syntax error"},
		{"transact", `"_Server", {"op":"delete","table":"Database","where":[]}`, "only a select"},
		{"monitor_cond", `"OVN_Northbound", 1`, "needs more than 2 parameters"},
		{"monitor_cond", `"OVN_Northbound", 1, {"Hub":{}}`, "no table named Hub"},
		{"monitor_cond", `"OVN_Northbound", 1, {"NB_Global":{"select":{"initial":false}}}`, `"result":{}`},
		{"monitor_cond", `"OVN_Northbound", 1, {"DNS":{}}`, "duplicate monitor ID"},
		{"monitor_cancel", `2`, "unknown monitor"},
	} {
		assert.Contains(t, call(t, conn, tc.method, tc.params), tc.want)
	}
}

func TestCloseLeavesNothingBehindThoughAClientHasStoppedReading(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	db := ovnfake.New()
	server, err := nbserver.Start(db)
	require.NoError(t, err)
	require.Contains(t, call(t, dial(t, server.Endpoint()), "monitor_cond", `"OVN_Northbound", 1, {"Logical_Switch":{}}`), `"error":null`)
	cloud := ovnfake.NewCloud(t, db)
	for range 4 {
		cloud.Switch(strings.Repeat("more than a socket holds", 20_000))
	}
	server.Close()
	server.Close()
	assert.NoDirExists(t, filepath.Dir(strings.TrimPrefix(server.Endpoint(), "unix:")))
}
