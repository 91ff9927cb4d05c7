package release_test

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/release"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/topology"
)

// firstRelease is the commit of the release that knows only ledger format 1.
const firstRelease = "85f14ac"

// buildRelease builds the command as it was at a commit, which needs the git history.
func buildRelease(t *testing.T, commit string) string {
	dir := t.TempDir()
	run(t, root, nil, lab.Tool(t, "git"), "archive", "--output", filepath.Join(dir, "source.tar"), commit)
	run(t, dir, nil, lab.Tool(t, "tar"), "-xf", "source.tar")
	run(t, dir, nil, "go", "build", "-o", dir, "./cmd/ovnleak")
	return filepath.Join(dir, "ovnleak")
}

func TestTheFirstReleasesSamplesConvertOnRequestAndBack(t *testing.T) {
	for _, mode := range release.SampleModes {
		for _, text := range samples.Glob(t, "ledger-v1-"+mode.String()+".json") {
			ovn := lab.Start(t, lab.Options{Load: operations(t, text), NoNorthd: true})
			m, routes := manager(t, ovn.Client(t), ""), ovn.NBCtl(t, "lr-route-list", router)
			for _, delivery := range []leak.Delivery{leak.DeliveryHandoff, leak.DeliveryProvider} {
				result, err := m.Configure(t.Context(), func(s *leak.Settings) { s.Delivery = delivery })
				require.NoError(t, err)
				require.Len(t, result.Changed, len(release.SampleLeaks()))
				assert.Equal(t, delivery == leak.DeliveryProvider, routes == ovn.NBCtl(t, "lr-route-list", router))
			}
			leaks, err := m.Leaks(t.Context())
			require.NoError(t, err)
			assert.Equal(t, release.SampleLeaks(), leaks)
		}
	}
}

func TestABaseOfTheFirstReleaseIsAdoptedAndSharedWithIt(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	ovn.Sync(t) // so that northd has reported its version
	nb, command, env := ovn.Client(t), buildRelease(t, firstRelease), []string{"OVN_NB_DB=" + ovn.NB}
	run(t, root, env, command, "init", "--physical-network", "physnet1", "--vlan", "7", "--vrf", "42", "--address", "203.0.113.1/24")
	run(t, root, env, command, "settings", "set", "--advertise", "prefixes", "--provider", router+"-provider=2001:db8::1/64")
	m := manager(t, nb, "")
	result, err := m.Repair(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "1. add record of the base", result.Plan.String())
	base, _, err := m.Base(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []leak.ProviderNetwork{{
		PhysicalNetwork: "physnet1", VLAN: 7, Addresses: []netip.Prefix{netip.MustParsePrefix("203.0.113.1/24")},
		MAC: ovn.NBCtl(t, "--bare", "--columns=mac", "list", wire.RouterPort, router+"-provider"),
	}}, base.Providers)

	// A replica of that release leaves the uplinks alone, and keeps the declaration.
	_, err = m.Join(t.Context(), release.SampleBase().Uplinks[0], topology.JoinOptions{})
	require.NoError(t, err)
	assert.Equal(t, "no changes\n", run(t, root, env, command, "repair"))
	run(t, root, env, command, "settings", "set", "--reserved", "192.0.2.0/24")
	result, err = m.Repair(t.Context())
	require.NoError(t, err)
	assert.Empty(t, result.Plan.Steps())
}

func TestUpgradeFromTheFirstReleaseAndGoBack(t *testing.T) {
	const provider6 = "bgp-lrp-bgp-lr-main-to-bgp-ls-interconnect-neutron-d46039e8-b9b5-4f8f-bd02-2e6dd171caad=2001:db8:0:1::1/64"
	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
	nb, command, env := ovn.Client(t), buildRelease(t, firstRelease), []string{"OVN_NB_DB=" + ovn.NB}
	old := func(args ...string) string { return run(t, root, env, command, args...) }
	version := func() string {
		return ovn.NBCtl(t, "get", wire.AddressSet, ledger.Name(router), `external_ids:"`+ledger.KeyVersion+`"`)
	}
	old("settings", "set", "--advertise", "prefixes", "--provider", provider6)
	old("subnet", "set", "--leak-routes", "10.1.0.0/24", "2001:db8:a:2::/64")

	// An upgrade alone moves no leak, and the audit says what to set.
	m := manager(t, nb, "")
	result, err := m.Repair(t.Context())
	require.NoError(t, err)
	assert.Empty(t, result.Changed)
	assert.Regexp(t, `10\.1\.0\.0/24 +203\.0\.113\.65 `, ovn.NBCtl(t, "lr-route-list", router))
	findings, err := m.Audit(t.Context())
	require.NoError(t, err)
	assert.Regexp(t, `^broken ProviderDelivery: .*set delivery to auto$`, findings[0].String())

	// Replicas of both releases then leave each other's rows alone.
	require.Equal(t, `"1"`, version())
	assert.Equal(t, "no changes\n", old("repair"))

	// Once leaks are handed off, the old release stops instead of undoing that.
	_, err = m.Configure(t.Context(), func(s *leak.Settings) { s.Delivery = leak.DeliveryAuto })
	require.NoError(t, err)
	require.Equal(t, `"2"`, version())
	before := lab.Dump(t, nb)
	for _, args := range [][]string{
		{"repair"}, {"export"}, {"settings", "set", "--advertise", "prefixes"},
		{"subnet", "set", "--leak-routes", "10.8.0.0/24"}, {"subnet", "set", "--no-leak-routes", "10.1.0.0/24"},
	} {
		cmd := exec.CommandContext(t.Context(), command, args...)
		cmd.Env = append(os.Environ(), env...)
		out, _ := cmd.CombinedOutput()
		assert.Equal(t, 3, cmd.ProcessState.ExitCode(), "%q: %s", args, out)
		assert.Contains(t, string(out), `has format version "2"`, args)
	}
	assert.Equal(t, before, lab.Dump(t, nb))

	// It works again after going back.
	_, err = m.Configure(t.Context(), func(s *leak.Settings) { s.Delivery = leak.DeliveryProvider })
	require.NoError(t, err)
	require.Equal(t, `"1"`, version())
	assert.Equal(t, "no changes\n", old("repair"))
	history, err := m.History(t.Context())
	require.NoError(t, err)
	old("subnet", "set", "--leak-routes", "10.8.0.0/24")
	old("settings", "set", "--whole-networks-only")
	kept, err := m.History(t.Context())
	require.NoError(t, err)
	assert.Equal(t, history, kept, "the old release keeps the history, and adds nothing")
	assert.Subset(t, ovn.Advertised(t, router), []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24"), netip.MustParsePrefix("10.8.0.0/24")})
	settings, err := m.Settings(t.Context())
	require.NoError(t, err)
	assert.Equal(t, leak.DeliveryProvider, settings.Delivery, "the old release keeps the choice")
}
