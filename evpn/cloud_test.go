package evpn_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/watch"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovsclient"
)

const (
	fip      = "203.0.113.10"
	fipMAC   = "fa:16:3e:00:00:10"
	patience = time.Minute
)

// chassisNames are two computes and two gateways.
var chassisNames = []string{"c1", "c2", "g1", "g2"}

// cloud is real northd with one router, "edge", whose gateway is on g1. The port
// "vm" is on c1, and has a distributed floating IP. Tests write bindings as
// ovn-controller would.
type cloud struct {
	*lab.OVN
	t       testing.TB
	sb      *ovsclient.Conn
	chassis map[string]string // UUIDs by name
}

func startCloud(t testing.TB) *cloud {
	c := &cloud{OVN: lab.Start(t, lab.Options{}), t: t, chassis: map[string]string{}}
	c.sb = c.dial()
	for _, name := range chassisNames {
		c.addChassis(name)
	}
	c.nb(`ls-add public -- lsp-add public uplink -- lsp-set-type uplink localnet
		-- lsp-set-addresses uplink unknown -- lsp-set-options uplink network_name=physnet
		-- ls-add tenant -- lsp-add tenant vm -- lsp-set-addresses vm fa:16:3e:00:00:05
		-- lr-add edge -- set Logical_Router edge options:dynamic-routing=true options:dynamic-routing-redistribute=nat,lb` +
		plug("edge", "public", "gw", "fa:16:3e:00:00:01 203.0.113.1/24") +
		plug("edge", "tenant", "inside", "fa:16:3e:00:00:02 10.0.0.1/16") + `
		-- lrp-set-gateway-chassis gw g1 20 -- lrp-set-gateway-chassis gw g2 10
		-- lr-nat-add edge dnat_and_snat ` + fip + ` 10.0.0.5 vm ` + fipMAC)
	c.bind("cr-gw", "g1", true)
	c.bind("vm", "c1", true)
	return c
}

// plug returns the commands that join a router to a switch, as Neutron does.
func plug(router, sw, port, addresses string) string {
	return fmt.Sprintf(` -- lrp-add %[1]s %[3]s %[4]s -- lsp-add %[2]s to-%[3]s -- lsp-set-type to-%[3]s router
		-- lsp-set-addresses to-%[3]s router -- lsp-set-options to-%[3]s router-port=%[3]s nat-addresses=router`, router, sw, port, addresses)
}

func (c *cloud) dial() *ovsclient.Conn {
	sb, err := ovsclient.Dial(c.t.Context(), ovsclient.Options{Address: c.SB, Database: ovsclient.Southbound, Reconnect: true})
	require.NoError(c.t, err)
	c.t.Cleanup(sb.Close)
	return sb
}

// nb runs ovn-nbctl, and waits for northd.
func (c *cloud) nb(commands string) {
	c.t.Helper()
	c.NBCtl(c.t, strings.Fields("--wait=sb "+commands)...)
}

func (c *cloud) addChassis(name string) {
	encap := wire.NewUUID()
	c.chassis[name] = wire.NewUUID()
	lab.Transact(c.t, c.sb,
		wire.Insert("Encap", encap, ovsdb.Row{"type": "geneve", "ip": vtep(name).String(), "chassis_name": name}),
		wire.Insert("Chassis", c.chassis[name], ovsdb.Row{"name": name, "encaps": wire.Refs(encap)}))
}

func vtep(chassis string) netip.Addr {
	return netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + slices.Index(chassisNames, chassis))})
}

// bind puts a port on a chassis, or with "" on none.
func (c *cloud) bind(port, chassis string, up bool) {
	c.t.Helper()
	ref := wire.Refs()
	if chassis != "" {
		ref = wire.Refs(c.chassis[chassis])
	}
	c.update(port, ovsdb.Row{"chassis": ref, "up": wire.Flag(up)})
}

func (c *cloud) update(port string, row ovsdb.Row) {
	c.t.Helper()
	results := lab.Transact(c.t, c.sb, ovsdb.Operation{
		Op: ovsdb.OperationUpdate, Table: "Port_Binding", Where: []ovsdb.Condition{wire.Equal("logical_port", port)}, Row: row,
	})
	require.Equal(c.t, 1, results[0].Count, "ports named %s", port)
}

// verdict is what the whole database says of one address.
func (c *cloud) verdict(ip string) evpn.Verdict {
	c.t.Helper()
	advertisements, bindings, err := evpn.Read(c.t.Context(), c.sb, "edge")
	require.NoError(c.t, err)
	for _, a := range advertisements {
		if a.Destination.Addr().String() == ip {
			return evpn.Decide(a, bindings)
		}
	}
	return evpn.Verdict{}
}

// agent is a running agent, with switches for what can go wrong around it.
type agent struct {
	routes atomic.Pointer[[]evpn.Route]
	status atomic.Pointer[evpn.Status]
	ever   atomic.Bool // it has announced something

	rows, largest atomic.Int64              // read in all, and in one transaction
	changed       atomic.Pointer[time.Time] // when it last announced

	notReady, cutOff, stalled atomic.Bool
	refused                   atomic.Pointer[netip.Prefix]

	sb   *ovsclient.Conn
	next evpn.Announcer // optional
	stop func()
}

func (a *agent) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	if a.cutOff.Load() { // silence is worse than an error
		a.stalled.Store(true)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	results, err := a.sb.Transact(ctx, ops...)
	var rows int64
	for _, r := range results {
		rows += int64(len(r.Rows))
	}
	a.rows.Add(rows)
	a.largest.Store(max(rows, a.largest.Load()))
	return results, err
}

func (a *agent) AnnounceEVPN(ctx context.Context, routes []evpn.Route) error {
	if p := a.refused.Load(); p != nil && slices.ContainsFunc(routes, func(r evpn.Route) bool { return r.Destination == *p }) {
		return assert.AnError
	}
	if a.routes.Store(&routes); len(routes) > 0 {
		a.ever.Store(true)
	}
	now := time.Now()
	if a.changed.Store(&now); a.next != nil {
		return a.next.AnnounceEVPN(ctx, routes)
	}
	return nil
}

func (a *agent) announces(ip string) bool {
	return slices.ContainsFunc(*a.routes.Load(), func(r evpn.Route) bool { return r.Destination.Addr().String() == ip })
}

func (a *agent) reason(ip string) evpn.Reason {
	for _, v := range a.status.Load().Verdicts {
		if v.Destination.Addr().String() == ip {
			return v.Reason
		}
	}
	return ""
}

func config(chassis string) evpn.Config {
	return evpn.Config{
		Router: "edge", Chassis: chassis,
		WithdrawAfter: time.Hour, // so that only a watch can explain a change
		Template: evpn.Route{
			Distinguisher: vtep(chassis).String() + ":100", Targets: []string{"65000:100"},
			VNI: 100, VTEP: vtep(chassis), RouterMAC: [6]byte{2, 0, 0, 0, 0, vtep(chassis).As4()[3]},
		},
	}
}

// start runs an agent until the test ends, and returns after its first read.
func (c *cloud) start(chassis string, changes ...func(*agent, *evpn.Config)) *agent {
	a, cfg := &agent{sb: c.dial()}, config(chassis)
	cfg.Watch = watch.Func(a.sb, slog.New(slog.DiscardHandler))
	cfg.Observe = func(s evpn.Status) { a.status.Store(&s) }
	cfg.Ready = func(context.Context) error {
		if a.notReady.Load() {
			return assert.AnError
		}
		return nil
	}
	for _, change := range changes {
		change(a, &cfg)
	}
	running, err := evpn.NewAgent(a, a, cfg)
	require.NoError(c.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(c.t, running.Run(ctx))
	}()
	a.stop = func() { cancel(); <-done }
	c.t.Cleanup(a.stop)
	await(c.t, "a first read", func() bool { s := a.status.Load(); return s != nil && s.ReadErr == nil })
	return a
}

// fleet is agents by the names of their chassis.
type fleet map[string]*agent

func (c *cloud) startAll() fleet {
	f := fleet{}
	for _, name := range chassisNames {
		f[name] = c.start(name)
	}
	return f
}

// settles checks that the database names this owner, or with "" none, and waits
// until that agent alone announces the address, and gives the same reason.
func (c *cloud) settles(f fleet, ip, owner string, why evpn.Reason) {
	c.t.Helper()
	v := c.verdict(ip)
	require.Equal(c.t, why, v.Reason)
	require.Equal(c.t, owner, v.Owner())
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		for name, a := range f {
			assert.Equal(t, name == owner, a.announces(ip), "whether %s announces", name)
			if name == v.Chassis || why == evpn.GatewayUnbound {
				assert.Equal(t, why, a.reason(ip))
			}
		}
	}, patience, 2*time.Millisecond)
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 2*time.Millisecond, "waiting for %s", what)
}
