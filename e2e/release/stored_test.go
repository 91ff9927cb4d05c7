package release_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/release"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const (
	router   = release.SampleRouter
	provider = release.SampleProvider
	samples  = release.Samples("../../internal/release/testdata/stored")
)

func manager(t *testing.T, nb lifecycle.Transactor, owner string) *lifecycle.Manager {
	m, err := lifecycle.New(nb, lifecycle.Config{Owner: owner})
	require.NoError(t, err)
	return m
}

// A format is a version of the ledger, with the settings and leaks of its samples.
type format struct {
	version   string
	settings  func(leak.Advertise) leak.Settings
	leaks     []leak.Leak
	suspended []leak.Leak
}

func formats() []format {
	handedOff := release.SampleLeaks()
	for i := range handedOff {
		handedOff[i].Handoff = true
	}
	suspended := handedOff[1]
	suspended.SubnetID, suspended.CIDR, suspended.NetworkID, suspended.Switch = "away", netip.MustParsePrefix("10.0.3.0/24"), "net-green", "green"
	return []format{
		{ledger.Version1, release.SampleSettings, release.SampleLeaks(), nil},
		{ledger.Version2, func(mode leak.Advertise) leak.Settings {
			s := release.SampleSettings(mode)
			s.Delivery = leak.DeliveryHandoff
			return s
		}, handedOff, []leak.Leak{suspended}},
	}
}

// eachSample runs a test for each format and mode, with the name of its sample.
func eachSample(t *testing.T, test func(t *testing.T, f format, mode leak.Advertise, name string)) {
	for _, f := range formats() {
		for _, mode := range release.SampleModes {
			name := fmt.Sprintf("ledger-v%v-%v.json", f.version, mode)
			t.Run(name, func(t *testing.T) { test(t, f, mode, name) })
		}
	}
}

// writeSample returns the database that today's code makes of a format's sample.
func writeSample(t *testing.T, f format, mode leak.Advertise) *ovnfake.DB {
	nb := ovnfake.NewEmpty()
	cloud := ovnfake.NewCloud(t, nb)
	cloud.BGPRouter(router, "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24", "2001:db8::10/64")
	cloud.Router("r2")
	cloud.Switch("blue")
	cloud.Switch("red")
	cloud.Attach("r1", "blue", "10.0.1.1/24", "2001:db8:1::1/64")
	cloud.Attach("r2", "red", "10.0.2.1/24")
	if f.version == ledger.Version2 {
		// As under Neutron, a placeholder leads to the link-local address of a spare port.
		cloud.Bind("r1-gw", "ch2", "ch1")
		cloud.Switch("spare")
		cloud.Attach(router, "spare")
		lab.Transact(t, nb, ovsdb.Operation{
			Op: ovsdb.OperationUpdate, Table: wire.RouterPort, Where: []ovsdb.Condition{wire.Equal("name", router+"-spare")}, Row: ovsdb.Row{"mac": "02:00:00:00:00:01"},
		})
		cloud.Route(router, "0.0.0.0/0", "fe80::ff:fe00:1")
	}
	_, err := manager(t, nb, "").Configure(t.Context(), func(s *leak.Settings) { *s = f.settings(mode) })
	require.NoError(t, err)
	for _, l := range release.SampleLeaks() {
		s := l.Subnet()
		s.Router.Gateways = []netip.Addr{l.NextHop}
		_, err := manager(t, nb, l.Owner).Enable(t.Context(), s)
		require.NoError(t, err)
	}
	for _, l := range f.suspended {
		cloud.Switch(l.Switch)
		_, err := manager(t, nb, l.Owner).Enable(t.Context(), l.Subnet())
		require.NoError(t, err)
		lab.Transact(t, nb, ovsdb.Operation{Op: ovsdb.OperationDelete, Table: wire.Switch, Where: []ovsdb.Condition{wire.Equal("name", l.Switch)}})
		_, err = manager(t, nb, l.Owner).Repair(t.Context())
		require.NoError(t, err)
	}
	_, err = manager(t, nb, "").Handle(t.Context(), lifecycle.GatewayRemoved{RouterID: "r2"})
	require.NoError(t, err)
	return nb
}

// inserts returns a JSON array of the operations that make these rows again.
func inserts(t *testing.T, nb lifecycle.Transactor) []byte {
	var lines []string
	for _, table := range []string{wire.AddressSet, wire.Router, wire.RouterPort, wire.StaticRoute, wire.Switch, wire.SwitchPort, wire.GatewayChassis, wire.Policy, wire.BFD} {
		for _, row := range wire.Rows(lab.Transact(t, nb, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table})[0]) {
			uuid := row.UUID()
			maps.DeleteFunc(row, func(column string, value any) bool {
				text, _ := json.Marshal(value)
				return column == "_uuid" || slices.Contains([]string{`""`, `["set",[]]`, `["map",[]]`}, string(text))
			})
			line, err := json.Marshal(wire.Insert(table, uuid, ovsdb.Row(row)))
			require.NoError(t, err)
			lines = append(lines, string(line))
		}
	}
	return []byte("[\n" + strings.Join(lines, ",\n") + "\n]\n")
}

func operations(t *testing.T, text []byte) (ops []ovsdb.Operation) {
	require.NoError(t, json.Unmarshal(text, &ops))
	return ops
}

// Replicas of two releases share a database during an upgrade, so within one
// format version, what is written must not change either. Only a key that
// the earlier release ignores and keeps may be new, and likewise a field of a record.
func TestReleasedFormatsAreStillWritten(t *testing.T) {
	varying := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:]{8}Z`)
	origin := regexp.MustCompile(`,"since":"[^"]+","by":"[^"]+"`)
	ours := func(text []byte) (rows []string) {
		for _, op := range operations(t, text) {
			row := wire.Row(op.Row)
			keys := row.Map("external_ids")
			maps.DeleteFunc(keys, func(key, _ string) bool { return strings.HasPrefix(key, ledger.HistoryPrefix) })
			if keys[ledger.KeyVersion] == ledger.Version1 {
				for _, added := range []string{ledger.KeyDefaultDelivery, ledger.KeyUUID, ledger.KeyLineage, ledger.KeyCount} {
					delete(keys, added)
				}
			}
			if ids := origin.ReplaceAllString(fmt.Sprint(keys), ""); strings.Contains(ids, "ovnleak:") {
				rows = append(rows, varying.ReplaceAllString(op.Table+" "+row.String("name")+" "+ids, "VARIES"))
			}
		}
		require.NotEmpty(t, rows)
		return rows
	}
	eachSample(t, func(t *testing.T, f format, mode leak.Advertise, name string) {
		today := inserts(t, writeSample(t, f, mode))
		assert.ElementsMatch(t, ours(samples.File(t, name, today)), ours(today))
	})
}

func TestAReleasedLedgerInExternalModeOpensWhole(t *testing.T) {
	settings := leak.Settings{Advertise: leak.External, ExternalIDs: map[string]string{"vendor": "host"}}
	want, today := release.SampleLeaks()[1], ovnfake.NewEmpty()
	want.Provider = ""
	ovnfake.NewCloud(t, today).Switch(want.Switch)
	_, err := manager(t, today, want.Owner).Apply(t.Context(), settings, []leak.Subnet{want.Subnet()})
	require.NoError(t, err)

	stored := operations(t, samples.File(t, "ledger-v2-external.json", inserts(t, today)))
	m := manager(t, lab.Start(t, lab.Options{Load: stored, NoNorthd: true}).Client(t), "")
	gotSettings, err := m.Settings(t.Context())
	require.NoError(t, err)
	assert.Equal(t, settings, gotSettings)
	leaks, err := m.Leaks(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []leak.Leak{want}, leaks)
}

func TestReleasedLedgersOpenWhole(t *testing.T) {
	eachSample(t, func(t *testing.T, f format, mode leak.Advertise, name string) {
		text := samples.Glob(t, name)[name]
		ovn := lab.Start(t, lab.Options{Load: operations(t, text), NoNorthd: true})
		m := manager(t, ovn.Client(t), "")
		settings, err := m.Settings(t.Context())
		require.NoError(t, err)
		assert.Equal(t, f.settings(mode), settings)
		leaks, err := m.Leaks(t.Context())
		require.NoError(t, err)
		assert.Equal(t, f.leaks, leaks)
		suspended, err := m.Suspended(t.Context())
		require.NoError(t, err)
		assert.Equal(t, f.suspended, suspended)
		for _, l := range suspended { // or the repair would depend on the sample's age
			_, err = m.Disable(t.Context(), l.SubnetID)
			require.NoError(t, err)
		}
		result, err := m.Repair(t.Context())
		require.NoError(t, err)
		assert.Empty(t, result.Plan.Steps(), "an upgrade must disturb no traffic")

		// The routes' copies of the records open too.
		rebuilt := lab.Start(t, lab.Options{Load: operations(t, text)[1:], NoNorthd: true})
		again := manager(t, rebuilt.Client(t), "")
		_, err = again.Leaks(t.Context())
		require.NoError(t, err)
		_, err = again.Repair(t.Context())
		require.ErrorIs(t, err, leak.ErrLedgerLost)
		_, err = again.Configure(t.Context(), func(s *leak.Settings) { *s = settings })
		require.NoError(t, err)
		leaks, err = again.Leaks(t.Context())
		require.NoError(t, err)
		assert.Equal(t, f.leaks, leaks)

		// All that the release added can be taken back.
		_, err = m.Disable(t.Context(), "db", "web", "wéb:6")
		require.NoError(t, err)
		_, err = m.Configure(t.Context(), func(s *leak.Settings) { *s = leak.Settings{} })
		require.NoError(t, err)
		left := ovn.NBCtl(t, "show", router) + ovn.NBCtl(t, "list", wire.StaticRoute) + ovn.NBCtl(t, "list", wire.RouterPort, provider) +
			ovn.NBCtl(t, "get", wire.Router, router, "options")
		assert.NotRegexp(t, `bgp-lrp|ovnleak|2001:db8::1/64|static|dynamic_neigh|output_port *: [^\[]`, left)
	})
}
