package release

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// The BGP router of every stored sample, and its provider port.
const (
	SampleRouter   = "bgp-lr-main"
	SampleProvider = SampleRouter + "-provider"
)

// SampleModes are the advertise modes. Each format has a sample in each.
var SampleModes = []leak.Advertise{leak.Hosts, leak.Prefixes}

// SampleSettings returns the settings that the stored samples of one mode hold.
func SampleSettings(mode leak.Advertise) leak.Settings {
	return leak.Settings{
		Advertise: mode, Reserved: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
		Providers:         map[string][]netip.Prefix{SampleProvider: {netip.MustParsePrefix("2001:db8::1/64")}},
		WholeNetworksOnly: true, DiscardWithoutGateway: true, SkipVersionCheck: true,
	}
}

// SampleLeaks returns the leaks that every stored sample holds.
func SampleLeaks() []leak.Leak {
	prefix, addr := netip.MustParsePrefix, netip.MustParseAddr
	return []leak.Leak{
		{SubnetID: "db", CIDR: prefix("10.0.2.0/24"), NextHop: addr("203.0.113.20"), NetworkID: "net-red", Switch: "red", RouterID: "r2", Owner: "other", Provider: SampleProvider, GatewayLost: true},
		{SubnetID: "web", CIDR: prefix("10.0.1.0/24"), NextHop: addr("203.0.113.10"), NetworkID: "net-blue", Switch: "blue", RouterID: "r1", Owner: "default", Provider: SampleProvider},
		{SubnetID: "wéb:6", CIDR: prefix("2001:db8:1::/64"), NextHop: addr("2001:db8::10"), NetworkID: "net-blue", Switch: "blue", RouterID: "r1", Owner: "default", Provider: SampleProvider},
	}
}

// Samples is the path of testdata/stored, from the package under test.
type Samples string

// File returns one stored sample. With -update, a sample that is missing is
// first stored with today's content.
func (dir Samples) File(t testing.TB, name string, today []byte) []byte {
	t.Helper()
	path := filepath.Join(string(dir), name)
	stored, err := os.ReadFile(path)
	if os.IsNotExist(err) && *Update {
		stored, err = today, os.WriteFile(path, today, 0o644)
	}
	if err != nil {
		t.Fatalf("a new format version needs a sample; run with -update: %v", err)
	}
	return stored
}

// Glob returns the stored samples that match a pattern, by name. It fails the
// test if there is none.
func (dir Samples) Glob(t testing.TB, pattern string) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(string(dir), pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no sample in %s matches %s: %v", dir, pattern, err)
	}
	found := map[string][]byte{}
	for _, path := range paths {
		if found[filepath.Base(path)], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return found
}

// SampleBase is the base in the samples that have one. It uses every field.
func SampleBase() ledger.Base {
	prefixes := func(texts ...string) []netip.Prefix { return wire.ParsePrefixes(texts) }
	return ledger.Base{
		VRF: 42, AdvertiseNAT: true,
		Providers: []leak.ProviderNetwork{
			{PhysicalNetwork: "physnet1", VLAN: 7, Addresses: prefixes("203.0.113.1/24", "2001:db8::1/64"), MAC: "02:00:5e:10:00:01"},
			{Switch: "overlay", Addresses: prefixes("192.0.2.1/24"), MAC: "02:00:5e:10:00:02"},
		},
		Uplinks: []leak.Uplink{{
			Chassis: "ch1", PhysicalNetwork: "fabric", VLAN: 9, BFD: true, MAC: "02:00:5e:10:00:03",
			Addresses: prefixes("198.18.1.3/29", "2001:db8:f1::3/64"),
			Peers:     []netip.Addr{netip.MustParseAddr("198.18.1.1"), netip.MustParseAddr("2001:db8:f1::1")},
		}},
	}
}
