package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/internal/watch"
	"github.com/ovnleak/ovnleak/ovsclient"
	"github.com/ovnleak/ovnleak/speaker"
)

// agentFlags are the flags of "evpn run" that the BGP commands do not share.
type agentFlags struct {
	config                    evpn.Config
	readyInterface, readyFile string
}

func newEVPNRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Announce the routes that this chassis owns",
		Long: `Announce the routes that this chassis owns, and follow the Southbound database.
Run one on every chassis that hosts VMs or the router's gateway.

It announces nothing while the VNI is not ready, and withdraws everything when
it ends, or when it has not read the database for --withdraw-after.

With --ovs and --provider-bridge it also carries the traffic, by a routed hop
between the VNI and that bridge. That needs Linux and root. Give the provider
network's gateways, or --inbound-only if it has a real one. On a chassis that
runs FRR, give FRR's VRF in place of the VTEP, the MAC and the peers.`,
		Example: `  ovnleak evpn run --router edge --chassis compute-1 --vni 100 --vtep 192.0.2.11 \
    --router-mac 02:00:00:00:00:11 --local-as 65011 --peer 192.0.2.1,as=65000 --rt 65000:100 \
    --ovs unix:/run/openvswitch/db.sock --provider-bridge br-ex --provider-gateway 203.0.113.1/24
  ovnleak evpn run --router edge --chassis compute-1 --vni 100 --frr-vrf red \
    --ovs unix:/run/openvswitch/db.sock --provider-bridge br-ex --provider-gateway 203.0.113.1/24`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	agent, bgp := addAgentFlags(cmd), addDaemonFlags(cmd)
	plane := addHopFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := a.southbound(cmd)
		if err != nil {
			return err
		}
		if err := plane.check(cmd); err != nil {
			return err
		}
		bgp.silent = plane.usesFRR()
		config, err := agent.complete(a.router, bgp)
		if err != nil {
			return &usageError{err}
		}
		if config.Logger, err = bgp.logger(a); err != nil {
			return err
		}
		var sb *ovsclient.Conn // dialled once every flag has been checked
		metrics := &agentCollector{}
		config.Observe = metrics.observe
		config.Watch = func(ctx context.Context, selects ...ovsdb.Operation) (<-chan struct{}, error) {
			return watch.Func(sb, config.Logger)(ctx, selects...)
		}
		if metrics.hop, err = plane.newHop(config); err != nil {
			return err
		}
		if metrics.hop != nil && !bgp.silent && !plane.config.InboundOnly {
			bgp.config.Import = &speaker.Import{Like: config.Template, Routes: metrics.hop.SetFabric}
		}
		return bgp.run(cmd.Context(), a, true, func(ctx context.Context, d daemon) (err error) {
			options.Reconnect, options.Logger = true, d.log
			if sb, err = ovsclient.Dial(ctx, options); err != nil {
				return err
			}
			defer sb.Close()
			d.metrics.MustRegister(metrics)
			logStart(d.log, config)
			if metrics.hop != nil {
				return plane.run(ctx, a, d, metrics.hop, sb)
			}
			agent, err := evpn.NewAgent(sb, d.speaker, config)
			if err != nil {
				return &usageError{err}
			}
			return agent.Run(ctx)
		})
	}
	return cmd
}

func logStart(log *slog.Logger, c evpn.Config) {
	t := c.Template
	log.Info("starting", "router", c.Router, "chassis", c.Chassis, "vni", t.VNI, "rd", t.Distinguisher, "rt", t.Targets)
	if c.FloatingIPMAC {
		log.Warn("with --floating-ip-mac and an FRR leaf, which keeps one MAC for each VTEP, removing one address " +
			"silences this chassis's others; have the agent carry the traffic instead, with --provider-bridge")
	}
}

func addAgentFlags(cmd *cobra.Command) *agentFlags {
	a := &agentFlags{config: evpn.Config{WithdrawAfter: evpn.DefaultWithdrawAfter}}
	c, t, f := &a.config, &a.config.Template, cmd.Flags()
	f.StringVar(&c.Chassis, "chassis", "", "this chassis's `NAME`, which is Open vSwitch's system-id (required)")
	addDecimal(cmd, &t.VNI, "vni", "the `VNI` of the router's VRF (required)")
	f.Func("vtep", "this chassis's VXLAN `ADDRESS`, the routes' next hop (required, unless FRR announces)", func(text string) (err error) {
		t.VTEP, err = netip.ParseAddr(text)
		return err
	})
	f.Func("router-mac", "the `MAC` that takes the VNI's traffic on this chassis (required, unless FRR announces)", func(text string) error {
		mac, err := net.ParseMAC(text)
		if err != nil || len(mac) != len(t.RouterMAC) {
			return errors.New("give six bytes, such as 02:00:00:00:00:11")
		}
		t.RouterMAC = [6]byte(mac)
		return nil
	})
	f.BoolVar(&c.FloatingIPMAC, "floating-ip-mac", false, "give a distributed floating IP's route its own MAC in place of --router-mac; unsafe with an FRR leaf")
	f.StringVar(&t.Distinguisher, "rd", "", "route `DISTINGUISHER`, different on each chassis (default: --router-id or --vtep, a colon, and the VNI)")
	f.StringArrayVar(&t.Targets, "rt", nil, "route `TARGET` (repeatable; default: the low 16 bits of --local-as, a colon, and the VNI)")
	f.StringVar(&a.readyInterface, "ready-interface", "", "the VNI is ready while the interface of this `NAME` is up (default vxlan-VNI, or with --provider-bridge the hop's own links)")
	f.StringVar(&a.readyFile, "ready-file", "", "the VNI is ready while this `FILE` exists, in place of --ready-interface")
	markRivals(cmd, "ready-interface", "ready-file")
	f.Var((*seconds)(&c.WithdrawAfter), "withdraw-after", "withdraw every route after this `TIME` without the database")
	return a
}

// complete fills in the defaults, and checks the routes that would be announced.
func (a *agentFlags) complete(router string, bgp *daemonFlags) (evpn.Config, error) {
	c, as, routerID := a.config, bgp.config.AS, bgp.config.RouterID
	c.Router = router
	t := &c.Template
	switch {
	case bgp.silent && (c.Chassis == "" || t.VNI == 0):
		return c, errors.New("pass --chassis and --vni")
	case !bgp.silent && (c.Chassis == "" || t.VNI == 0 || !t.VTEP.IsValid() || t.RouterMAC == [6]byte{}):
		return c, errors.New("pass --chassis, --vni, --vtep and --router-mac")
	case c.WithdrawAfter == 0:
		return c, errors.New("--withdraw-after cannot be turned off, or a chassis that is cut off would keep routes for ever")
	case a.readyInterface != "" && a.readyFile != "":
		return c, errors.New("pass --ready-interface or --ready-file, not both")
	case a.readyInterface != "":
		c.Ready = evpn.InterfaceUp(a.readyInterface)
	case a.readyFile != "":
		c.Ready = func(context.Context) error { _, err := os.Stat(a.readyFile); return err }
	}
	if bgp.silent {
		return c, nil
	}
	if t.Distinguisher == "" {
		if !routerID.IsValid() {
			routerID = t.VTEP
		}
		if !routerID.Is4() || t.VNI > math.MaxUint16 {
			return c, errors.New("pass --rd: its default needs an IPv4 --router-id or --vtep, and a VNI up to 65535")
		}
		t.Distinguisher = fmt.Sprintf("%v:%d", routerID, t.VNI)
	}
	if len(t.Targets) == 0 {
		t.Targets = []string{fmt.Sprintf("%d:%d", as&math.MaxUint16, t.VNI)} // as FRR derives it
	}
	sample := *t
	sample.Destination = netip.MustParsePrefix("192.0.2.1/32")
	if err := speaker.ValidateEVPN(sample); err != nil {
		return c, cmp.Or(errors.Unwrap(err), err) // without the sample's destination
	}
	return c, nil
}
