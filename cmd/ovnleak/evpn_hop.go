package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/evpn/dataplane"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// hopFlags are the flags of "evpn run" that make it carry traffic.
type hopFlags struct {
	ovs    string
	config dataplane.Config
}

var (
	hopOptions = []string{"ovs", "provider-bridge", "provider-gateway", "provider-vlan", "inbound-only", "frr-vrf", "frr-netns", "underlay-mtu", "max-fabric-routes"}
	// bgpOptions are for an agent that speaks BGP itself.
	bgpOptions = []string{
		"vtep", "router-mac", "rd", "rt", "local-as", "router-id", "peer", "bgp-listen", "max-fabric-routes",
		"community", "large-community", "med", "local-preference",
	}
)

func addHopFlags(cmd *cobra.Command) *hopFlags {
	h := &hopFlags{}
	c, f := &h.config, cmd.Flags()
	f.StringVar(&h.ovs, "ovs", "", "the `ADDRESS` of this chassis's Open vSwitch database, such as unix:/run/openvswitch/db.sock")
	f.StringVar(&c.Bridge, "provider-bridge", "", "carry the traffic between the VNI and this `BRIDGE`")
	f.Func("provider-gateway", "a provider subnet's gateway, as a `CIDR` such as 203.0.113.1/24; the hop takes that address (repeatable)", func(text string) error {
		gateway, err := netip.ParsePrefix(text)
		if c.Gateways = append(c.Gateways, gateway); err != nil {
			return errors.New("give the address and its subnet's length, such as 203.0.113.1/24")
		}
		return nil
	})
	f.Func("provider-vlan", "the provider network's `VLAN` (default: untagged)", func(text string) error {
		vlan, err := parseDecimal(text)
		if c.VLAN = uint16(vlan); err != nil || vlan > 4094 {
			return errors.New("give a number from 1 to 4094")
		}
		return nil
	})
	f.BoolVar(&c.InboundOnly, "inbound-only", false, "the provider network has a wire and a real gateway, by which replies leave")
	f.StringVar(&c.VRF, "frr-vrf", "", "speak no BGP, and write routes for FRR into the VRF device of this `NAME`")
	f.StringVar(&c.VRFNamespace, "frr-netns", "", "the same where FRR's VRF is a network namespace: its `NAME` in /run/netns, or its path")
	addDecimal(cmd, &c.UnderlayMTU, "underlay-mtu", "the most `BYTES` in a packet between VTEPs (default: the MTU of the VTEP's interface, or 1500 with a loopback or FRR)")
	addDecimal(cmd, &c.MaxRoutes, "max-fabric-routes", fmt.Sprintf("take at most this `NUMBER` of the fabric's routes in each family (default %d)", dataplane.DefaultMaxRoutes))
	markRivals(cmd, "inbound-only", "provider-gateway")
	markRivals(cmd, "frr-vrf", slices.Concat(bgpOptions, []string{"frr-netns"})...)
	markRivals(cmd, "frr-netns", bgpOptions...)
	return h
}

func (h *hopFlags) usesFRR() bool { return h.config.VRF != "" || h.config.VRFNamespace != "" }

// check refuses flags that do not go together. The hop checks what their values mean.
func (h *hopFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch bgp := slices.IndexFunc(bgpOptions, given); {
	case !slices.ContainsFunc(hopOptions, given):
	case h.ovs == "" || h.config.Bridge == "":
		return usagef("to carry traffic, pass both --ovs and --provider-bridge")
	case h.config.InboundOnly == given("provider-gateway"):
		return usagef("pass either --provider-gateway, for a provider network with no wire, or --inbound-only, for one with a real gateway")
	case given("floating-ip-mac"):
		return usagef("leave out --floating-ip-mac: with --provider-bridge, the hop rewrites the MAC")
	case given("max-fabric-routes") && h.config.MaxRoutes == 0:
		return usagef("--max-fabric-routes 0 would leave no way back; give 1 or more")
	case h.usesFRR() && bgp >= 0:
		return usagef("leave out --%s: with FRR's VRF, FRR speaks BGP and has the VTEP", bgpOptions[bgp])
	}
	return nil
}

// newHop returns the hop for an agent, or nil if the flags ask for none.
func (h *hopFlags) newHop(agent evpn.Config) (*dataplane.Hop, error) {
	c := h.config
	if c.Bridge == "" {
		return nil, nil
	}
	if c.VRFNamespace != "" && !filepath.IsAbs(c.VRFNamespace) {
		c.VRFNamespace = filepath.Join("/run/netns", c.VRFNamespace)
	}
	c.Agent, c.KillAfter = agent, 3*agent.WithdrawAfter
	hop, err := dataplane.New(c)
	if err != nil {
		return nil, &usageError{err}
	}
	return hop, nil
}

func (h *hopFlags) run(ctx context.Context, a *app, d daemon, hop *dataplane.Hop, sb evpn.Transactor) error {
	options := a.database("Open_vSwitch", h.ovs)
	options.Reconnect, options.Logger, options.ServerName = true, d.log, ""
	ovs, err := ovsclient.Dial(ctx, options)
	if err != nil {
		return fmt.Errorf("--ovs: %w", err)
	}
	defer ovs.Close()
	if d.speaker == nil {
		return hop.Run(ctx, sb, ovs, nil)
	}
	return hop.Run(ctx, sb, ovs, d.speaker)
}
