package release_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/manifest"
	"github.com/ovnleak/ovnleak/internal/release"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const (
	router   = lifecycle.DefaultRouter
	provider = router + "-provider"
)

var (
	prefix, addr = netip.MustParsePrefix, netip.MustParseAddr
	modes        = []leak.Advertise{leak.Hosts, leak.Prefixes}

	// Every sample holds these leaks and sampleSettings, which use every field.
	sampleLeaks = []leak.Leak{
		{SubnetID: "db", CIDR: prefix("10.0.2.0/24"), NextHop: addr("203.0.113.20"), NetworkID: "net-red", Switch: "red", RouterID: "r2", Owner: "other", Provider: provider, GatewayLost: true},
		{SubnetID: "web", CIDR: prefix("10.0.1.0/24"), NextHop: addr("203.0.113.10"), NetworkID: "net-blue", Switch: "blue", RouterID: "r1", Owner: "default", Provider: provider},
		{SubnetID: "wéb:6", CIDR: prefix("2001:db8:1::/64"), NextHop: addr("2001:db8::10"), NetworkID: "net-blue", Switch: "blue", RouterID: "r1", Owner: "default", Provider: provider},
	}
)

func sampleSettings(mode leak.Advertise) leak.Settings {
	return leak.Settings{
		Advertise: mode, Reserved: []netip.Prefix{prefix("192.0.2.0/24")},
		Providers:         map[string][]netip.Prefix{provider: {prefix("2001:db8::1/64")}},
		WholeNetworksOnly: true, DiscardWithoutGateway: true, SkipVersionCheck: true,
	}
}

func manager(t *testing.T, nb lifecycle.Transactor, owner string) *lifecycle.Manager {
	m, err := lifecycle.New(nb, lifecycle.Config{Owner: owner})
	require.NoError(t, err)
	return m
}

// writeSample returns the database that today's code makes of the sample.
func writeSample(t *testing.T, mode leak.Advertise) *ovnfake.DB {
	nb := ovnfake.NewEmpty()
	cloud := ovnfake.NewCloud(t, nb)
	cloud.BGPRouter(router, "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24", "2001:db8::10/64")
	cloud.Router("r2")
	cloud.Switch("blue")
	cloud.Switch("red")
	cloud.Attach("r1", "blue", "10.0.1.1/24", "2001:db8:1::1/64")
	cloud.Attach("r2", "red", "10.0.2.1/24")
	_, err := manager(t, nb, "").Configure(t.Context(), func(s *leak.Settings) { *s = sampleSettings(mode) })
	require.NoError(t, err)
	for _, l := range sampleLeaks {
		s := l.Subnet()
		s.Router.Gateways = []netip.Addr{l.NextHop}
		_, err := manager(t, nb, l.Owner).Enable(t.Context(), s)
		require.NoError(t, err)
	}
	_, err = manager(t, nb, "").Handle(t.Context(), lifecycle.GatewayRemoved{RouterID: "r2"})
	require.NoError(t, err)
	return nb
}

// inserts returns a JSON array of the operations that make these rows again.
func inserts(t *testing.T, nb lifecycle.Transactor) []byte {
	var lines []string
	for _, table := range []string{wire.AddressSet, wire.Router, wire.RouterPort, wire.StaticRoute, wire.Switch, wire.SwitchPort, "Gateway_Chassis"} {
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

// sample returns a stored file. With -update, one that is missing gets today's content.
func sample(t *testing.T, name string, today []byte) []byte {
	path := filepath.Join("testdata", "stored", name)
	stored, err := os.ReadFile(path)
	if os.IsNotExist(err) && *release.Update {
		stored, err = today, os.WriteFile(path, today, 0o644)
	}
	require.NoError(t, err, "a new format version needs a sample; run with -update")
	return stored
}

func samples(t *testing.T, pattern string) map[string][]byte {
	paths, err := filepath.Glob(filepath.Join("testdata", "stored", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	found := map[string][]byte{}
	for _, path := range paths {
		found[filepath.Base(path)], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	return found
}

func operations(t *testing.T, text []byte) (ops []ovsdb.Operation) {
	require.NoError(t, json.Unmarshal(text, &ops))
	return ops
}

// Replicas of two releases share a database during an upgrade, so within one
// format version, what is written must not change either.
func TestReleasedFormatsAreStillWritten(t *testing.T) {
	uuid := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	ours := func(text []byte) (rows []string) {
		for _, op := range operations(t, text) {
			row := wire.Row(op.Row)
			if ids := fmt.Sprint(row.Map("external_ids")); strings.Contains(ids, "ovnleak:") {
				rows = append(rows, uuid.ReplaceAllString(op.Table+" "+row.String("name")+" "+ids, "UUID"))
			}
		}
		require.NotEmpty(t, rows)
		return rows
	}
	for _, mode := range modes {
		today := inserts(t, writeSample(t, mode))
		assert.ElementsMatch(t, ours(sample(t, fmt.Sprintf("ledger-v%v-%v.json", ledger.Version, mode), today)), ours(today))

		today, err := manifest.New(router, sampleSettings(mode), sampleLeaks, "default").YAML()
		require.NoError(t, err)
		assert.Equal(t, string(sample(t, fmt.Sprintf("export-v%v-%v.yaml", manifest.Version, mode), today)), string(today))
	}
}

func TestReleasedLedgersOpenWhole(t *testing.T) {
	for _, mode := range modes {
		for name, text := range samples(t, fmt.Sprintf("ledger-*-%v.json", mode)) {
			t.Run(name, func(t *testing.T) {
				ovn := lab.Start(t, lab.Options{Load: operations(t, text), NoNorthd: true})
				m := manager(t, ovn.Client(t), "")
				settings, err := m.Settings(t.Context())
				require.NoError(t, err)
				assert.Equal(t, sampleSettings(mode), settings)
				leaks, err := m.Leaks(t.Context())
				require.NoError(t, err)
				assert.Equal(t, sampleLeaks, leaks)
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
				assert.Equal(t, sampleLeaks, leaks)

				// All that the release added can be taken back.
				_, err = m.Disable(t.Context(), "db", "web", "wéb:6")
				require.NoError(t, err)
				_, err = m.Configure(t.Context(), func(s *leak.Settings) { *s = leak.Settings{} })
				require.NoError(t, err)
				left := ovn.NBCtl(t, "show", router) + ovn.NBCtl(t, "lr-route-list", router) + ovn.NBCtl(t, "list", wire.RouterPort, provider)
				assert.NotRegexp(t, `bgp-lrp|dst-ip|2001:db8::1/64|static`, left)
			})
		}
	}
}

func TestReleasedExportsOpenWhole(t *testing.T) {
	for _, mode := range modes {
		for name, text := range samples(t, fmt.Sprintf("export-*-%v.yaml", mode)) {
			file, err := manifest.Read(bytes.NewReader(text))
			require.NoError(t, err, name)
			for i := range file.Leaks {
				file.Leaks[i].Line = 0
			}
			assert.Equal(t, manifest.New(router, sampleSettings(mode), sampleLeaks, "default"), file, name)
		}
	}
}
