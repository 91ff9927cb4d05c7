package nbserver_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/ovnfake/nbserver"
)

// These are parts of what libovsdb's modelgen writes for the Northbound schema.
type (
	logicalSwitch struct {
		UUID        string            `ovsdb:"_uuid"`
		Name        string            `ovsdb:"name"`
		Ports       []string          `ovsdb:"ports"`
		QoSRules    []string          `ovsdb:"qos_rules"`
		DNSRecords  []string          `ovsdb:"dns_records"`
		Groups      []string          `ovsdb:"load_balancer_group"`
		Copp        *string           `ovsdb:"copp"`
		ExternalIDs map[string]string `ovsdb:"external_ids"`
	}
	switchPort struct {
		UUID      string   `ovsdb:"_uuid"`
		Name      string   `ovsdb:"name"`
		Addresses []string `ovsdb:"addresses"`
		Tag       *int     `ovsdb:"tag_request"`
	}
	router struct {
		UUID          string   `ovsdb:"_uuid"`
		Name          string   `ovsdb:"name"`
		Policies      []string `ovsdb:"policies"`
		LoadBalancers []string `ovsdb:"load_balancer"`
	}
	policy struct {
		UUID     string `ovsdb:"_uuid"`
		Priority int    `ovsdb:"priority"`
		Match    string `ovsdb:"match"`
		Action   string `ovsdb:"action"`
	}
	loadBalancer struct {
		UUID     string            `ovsdb:"_uuid"`
		Name     string            `ovsdb:"name"`
		Protocol *string           `ovsdb:"protocol"`
		VIPs     map[string]string `ovsdb:"vips"`
	}
	loadBalancerGroup struct {
		UUID    string   `ovsdb:"_uuid"`
		Name    string   `ovsdb:"name"`
		Members []string `ovsdb:"load_balancer"`
	}
	acl struct {
		UUID      string `ovsdb:"_uuid"`
		Direction string `ovsdb:"direction"`
		Match     string `ovsdb:"match"`
		Action    string `ovsdb:"action"`
	}
	portGroup struct {
		UUID  string   `ovsdb:"_uuid"`
		Name  string   `ovsdb:"name"`
		Ports []string `ovsdb:"ports"`
		ACLs  []string `ovsdb:"acls"`
	}
	haChassis struct {
		UUID string `ovsdb:"_uuid"`
		Name string `ovsdb:"chassis_name"`
	}
	chassisGroup struct {
		UUID    string   `ovsdb:"_uuid"`
		Name    string   `ovsdb:"name"`
		Members []string `ovsdb:"ha_chassis"`
	}
	qos struct {
		UUID      string         `ovsdb:"_uuid"`
		Direction string         `ovsdb:"direction"`
		Bandwidth map[string]int `ovsdb:"bandwidth"`
	}
	meter struct {
		UUID  string   `ovsdb:"_uuid"`
		Name  string   `ovsdb:"name"`
		Unit  string   `ovsdb:"unit"`
		Bands []string `ovsdb:"bands"`
	}
	meterBand struct {
		UUID   string `ovsdb:"_uuid"`
		Action string `ovsdb:"action"`
		Rate   int    `ovsdb:"rate"`
	}
	copp struct {
		UUID   string            `ovsdb:"_uuid"`
		Name   string            `ovsdb:"name"`
		Meters map[string]string `ovsdb:"meters"`
	}
	dns struct {
		UUID    string            `ovsdb:"_uuid"`
		Records map[string]string `ovsdb:"records"`
	}
	macBinding struct {
		UUID string `ovsdb:"_uuid"`
		Port string `ovsdb:"logical_port"`
		IP   string `ovsdb:"ip"`
		MAC  string `ovsdb:"mac"`
	}
)

func hostModel() map[string]model.Model {
	return map[string]model.Model{
		"Logical_Switch": &logicalSwitch{}, "Logical_Switch_Port": &switchPort{},
		"Logical_Router": &router{}, "Logical_Router_Policy": &policy{},
		"Load_Balancer": &loadBalancer{}, "Load_Balancer_Group": &loadBalancerGroup{},
		"ACL": &acl{}, "Port_Group": &portGroup{}, "HA_Chassis": &haChassis{}, "HA_Chassis_Group": &chassisGroup{},
		"QoS": &qos{}, "Meter": &meter{}, "Meter_Band": &meterBand{}, "Copp": &copp{},
		"DNS": &dns{}, "Static_MAC_Binding": &macBinding{},
	}
}

// generatedModel does at run time what modelgen does: it makes a struct for each
// table, with a field of libovsdb's choice of type for each column.
func generatedModel(schema ovsdb.DatabaseSchema) map[string]model.Model {
	models := map[string]model.Model{}
	for name, table := range schema.Tables {
		// The second tag keeps the types of tables with equal columns apart.
		fields := []reflect.StructField{{Name: "UUID", Type: reflect.TypeFor[string](), Tag: reflect.StructTag(`ovsdb:"_uuid" table:"` + name + `"`)}}
		for _, column := range slices.Sorted(maps.Keys(table.Columns)) {
			fields = append(fields, reflect.StructField{
				Name: strings.ToUpper(column), Type: ovsdb.NativeType(table.Columns[column]), Tag: reflect.StructTag(`ovsdb:"` + column + `"`),
			})
		}
		models[name] = reflect.New(reflect.StructOf(fields)).Interface()
	}
	return models
}

// serve returns the endpoint of a server that ends with the test.
func serve(t *testing.T, db *ovnfake.DB) string {
	t.Helper()
	server, err := nbserver.Start(db)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server.Endpoint()
}

func connect(t *testing.T, endpoint string, models map[string]model.Model, options ...client.Option) client.Client {
	t.Helper()
	dbModel, err := model.NewClientDBModel("OVN_Northbound", models)
	require.NoError(t, err)
	quiet := logr.Discard()
	nb, err := client.NewOVSDBClient(dbModel, append(options, client.WithEndpoint(endpoint), client.WithLogger(&quiet))...)
	require.NoError(t, err)
	require.NoError(t, nb.Connect(t.Context()))
	t.Cleanup(nb.Close)
	return nb
}

// monitorAll returns a client whose cache follows all of its model.
func monitorAll(t *testing.T, endpoint string, models map[string]model.Model) client.Client {
	t.Helper()
	nb := connect(t, endpoint, models)
	_, err := nb.MonitorAll(t.Context())
	require.NoError(t, err)
	return nb
}

// cached returns the rows of one table in a client's cache.
func cached[T any](t *testing.T, nb client.Client) []T {
	t.Helper()
	var rows []T
	require.NoError(t, nb.List(t.Context(), &rows))
	return rows
}
