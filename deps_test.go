package ovnleak_test

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/ovnleak/ovnleak/"
	ovsdb  = "github.com/ovn-kubernetes/libovsdb/ovsdb" // the protocol's types, without a client
	btree  = "github.com/tidwall/btree"
	gobgp  = "github.com/osrg/gobgp/v4"
	netipx = "go4.org/netipx"

	netlink     = "github.com/vishvananda/netlink"
	gophercloud = "github.com/gophercloud/gophercloud/v2"

	wire     = module + "internal/wire"
	pace     = module + "internal/pace"
	ledger   = module + "internal/ledger"
	finding  = module + "internal/finding"
	nb       = module + "internal/nb"
	diff     = module + "internal/diff"
	desired  = module + "internal/desired"
	planner  = module + "internal/planner"
	walk     = module + "internal/walk"
	audit    = module + "internal/audit"
	discover = module + "internal/discover"
	live     = module + "internal/live"
	engine   = module + "internal/engine"
)

// core lists the packages that every host links, and what each may import
// besides the standard library.
var core = map[string][]string{
	"overlap":   {netipx},
	"leak":      {module + "overlap", btree},
	"topology":  {module + "leak", ovsdb, wire, ledger, nb, desired, planner},
	"lifecycle": {module + "leak", module + "topology", ovsdb, wire, pace, ledger, finding, desired, walk, planner, audit, discover, engine},
	"ovnfake":   {ovsdb}, // none of ours: it is an independent witness

	"internal/engine":   {module + "leak", module + "topology", ovsdb, wire, pace, ledger, nb, diff, desired, walk, planner, live},
	"internal/live":     {ovsdb, nb},
	"internal/pace":     {},
	"internal/audit":    {module + "leak", netipx, ovsdb, wire, ledger, finding, nb, diff, desired, walk, planner},
	"internal/discover": {module + "leak", wire, ledger, finding, nb, planner},
	"internal/planner":  {module + "leak", btree, ovsdb, wire, ledger, finding, nb, diff, desired, walk},
	"internal/walk":     {module + "leak", netipx, ovsdb, wire, ledger, finding, nb, desired},
	"internal/desired":  {module + "leak", btree, ovsdb, wire, ledger, finding, nb, diff},
	"internal/diff":     {ovsdb, wire, nb},
	"internal/nb":       {module + "leak", btree, ovsdb, wire, ledger},
	"internal/finding":  {module + "leak"},
	"internal/ledger":   {module + "leak", ovsdb},
	"internal/wire":     {ovsdb},
}

// optional lists the packages that a host can do without.
var optional = map[string][]string{
	"neutron": {module + "leak", module + "lifecycle", ovsdb, wire, pace, ledger, finding, nb, planner, discover, live, engine},
	"evpn":    {ovsdb, wire},
	"speaker": {module + "evpn", module + "neutron", module + "lifecycle", wire, pace, nb, live, gobgp},
	"restapi": {gophercloud, gophercloud + "/openstack/identity/v3/tokens", module + "leak", module + "lifecycle", wire, engine},

	"evpn/dataplane":   {module + "evpn", netipx, ovsdb, wire, netlink, netlink + "/nl", "github.com/vishvananda/netns", "golang.org/x/sys/unix"},
	"ovnfake/nbserver": {module + "ovnfake", ovsdb, ovsdb + "/serverdb"},

	"ovsclient": {ovsdb, wire, "github.com/cenkalti/backoff/v4", "github.com/go-faster/jx"},
	"frr":       {module + "leak", module + "topology", module + "lifecycle", netipx, ovsdb, wire, pace, finding, nb, desired, planner, live},
}

func TestPackagesImportOnlyWhatIsBelowThem(t *testing.T) {
	all := maps.Clone(core)
	maps.Copy(all, optional)
	for pkg, allowed := range all {
		imports := goList(t, "-f", `{{join .Imports "\n"}}`, module+pkg)
		for i, path := range imports {
			if strings.HasPrefix(path, gobgp+"/") {
				imports[i] = gobgp
			}
		}
		assert.Subset(t, allowed, slices.DeleteFunc(imports, standard), "%s imports more than it may", pkg)
	}
}

func TestCoreLinksNoBGPOrHTTPOrOVSDBClient(t *testing.T) {
	// What libovsdb's types need comes with them. Any other module is a surprise.
	allowed := goList(t, "-deps", ovsdb, btree, netipx)
	for pkg := range core {
		for _, dep := range goList(t, "-deps", module+pkg) {
			switch {
			case dep == "net/http", dep == "net/rpc", dep == "crypto/tls", dep == "testing":
				t.Errorf("%s links %s", pkg, dep)
			case standard(dep), slices.Contains(allowed, dep):
			default:
				assert.Contains(t, core, strings.TrimPrefix(dep, module), "%s links %s", pkg, dep)
			}
		}
	}
}

// standard reports whether pkg is in the standard library.
func standard(pkg string) bool {
	first, _, _ := strings.Cut(pkg, "/")
	return !strings.Contains(first, ".")
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "go list %v: %s", args, &stderr)
	packages := strings.Fields(string(out))
	require.NotEmpty(t, packages)
	return packages
}
