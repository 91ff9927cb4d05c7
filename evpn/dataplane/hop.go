package dataplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ovnleak/ovnleak/evpn"
)

const (
	tendEvery = time.Second            // how often the port and the links are checked
	mendEvery = 100 * time.Millisecond // the same, for the first tries after a fault
	mendTries = 20
	ovsWithin = 2 * time.Second // for an answer from Open vSwitch's database
)

// Hop is one chassis's way between a VNI and the provider bridge. It is safe for concurrent use.
type Hop struct {
	cfg Config
	log *slog.Logger

	// mu guards the rest, and is held while the kernel is told.
	mu    sync.Mutex
	links *links // nil while there is no namespace
	fault error  // why the hop cannot carry traffic, or nil

	// These are what the kernel should have, and fill each new namespace.
	announced addresses // those that the fabric is told of
	delivered addresses // those that are routed to the provider bridge: all announced, and any being added or withdrawn
	elsewhere addresses // those of other chassis
	wayBack   wayBack

	routesErr string // the latest failure to write the way back or the proxies, so that it is logged once
	noPath    int    // how many routes the agent held back in its latest pass

	unanswered, noWayBack doubt
}

// New checks cfg. It does no I/O.
func New(cfg Config) (*Hop, error) {
	cfg.Gateways = slices.Clone(cfg.Gateways)
	cfg.Agent.WithdrawAfter = cmp.Or(cfg.Agent.WithdrawAfter, evpn.DefaultWithdrawAfter)
	cfg.Agent.Logger = cmp.Or(cfg.Agent.Logger, slog.New(slog.DiscardHandler))
	cfg.MaxRoutes = cmp.Or(cfg.MaxRoutes, DefaultMaxRoutes)
	cfg.Agent.Reaches, cfg.Agent.OwnGateways = cfg.reaches, true
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if _, err := evpn.NewAgent(nil, nil, cfg.Agent); err != nil {
		return nil, err
	}
	return &Hop{cfg: cfg, log: cfg.Agent.Logger, fault: errors.New("the hop is not made yet")}, nil
}

// Run makes the hop, and runs an agent that announces a route only while the hop has its path. When
// ctx ends it withdraws the routes and removes the hop. Call it once. It needs CAP_NET_ADMIN and CAP_SYS_ADMIN.
//
// sb is the Southbound database, and ovs is this chassis's Open_vSwitch database. bgp announces the
// routes, and must be nil if FRR does. Run fails at once with [ErrRefused], and outlasts any other fault.
func (h *Hop) Run(ctx context.Context, sb, ovs evpn.Transactor, bgp evpn.Announcer) error {
	if (bgp == nil) != h.cfg.hasVRF() {
		return errors.New("the hop needs either a BGP speaker or FRR's VRF, and not both")
	}
	dog, err := startWatchdog(h.cfg.KillAfter)
	if err != nil {
		return err
	}
	defer dog.stop()
	release, err := h.cfg.claim()
	if err != nil {
		return err
	}
	defer release()
	config := h.cfg.Agent
	config.Ready = h.ready
	config.Observe = func(s evpn.Status) {
		dog.feed()
		h.observe(s)
	}
	agent, err := evpn.NewAgent(sb, announcer{h, bgp}, config)
	if err != nil {
		return err
	}

	defer h.remove()
	portErr := h.tend(ctx, ovs, errNoAnswer)
	if err := h.trouble(); errors.Is(err, ErrRefused) {
		return err
	}
	var keeper sync.WaitGroup
	defer keeper.Wait()
	keeper.Go(func() { h.keep(ctx, ovs, portErr) })
	return agent.Run(ctx) // which returns only once ctx has ended
}

// keep tends the hop until ctx ends.
func (h *Hop) keep(ctx context.Context, ovs evpn.Transactor, portErr error) {
	for failures := 0; ; {
		pause := tendEvery
		if h.trouble() == nil {
			failures = 0
		} else if failures++; failures <= mendTries {
			pause = mendEvery // most faults are a new port, or an old namespace that the kernel is still removing
		}
		select {
		case <-time.After(pause):
			portErr = h.tend(ctx, ovs, portErr)
		case <-ctx.Done():
			return
		}
	}
}

// tend checks the port and the links, and makes whatever is missing. It returns what is wrong with the
// port. Open vSwitch may forward without its database, so while that is away the previous answer, before, stands.
func (h *Hop) tend(ctx context.Context, ovs evpn.Transactor, before error) (portErr error) {
	portErr = before
	mtu, err := underlayMTU(h.cfg)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, ovsWithin)
		defer cancel()
		if now := h.cfg.tendPort(ctx, ovs, mtu); !errors.Is(now, errNoAnswer) || errors.Is(before, errNoAnswer) {
			portErr = now
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.fault = cmp.Or(err, portErr); h.fault != nil {
		h.removeLinks()
	} else if h.fault = h.tendLinks(mtu); errors.Is(h.fault, os.ErrPermission) {
		h.fault = fmt.Errorf("%w: %w; run as root, with CAP_NET_ADMIN and CAP_SYS_ADMIN", ErrRefused, h.fault)
	}
	return portErr
}

func (h *Hop) tendLinks(underlayMTU int) (err error) {
	if h.links != nil {
		if damage := h.links.damage(underlayMTU); damage != nil {
			h.log.Warn("making the hop again", "because", damage)
			h.removeLinks()
		}
	}
	if h.links == nil {
		if h.links, err = makeLinks(h.cfg, underlayMTU); err != nil {
			return err
		}
		h.log.Info("made the hop", "port", h.cfg.portName(), "mtu", underlayMTU-vxlanOverhead)
	}
	// The block on the chassis's addresses comes before any way to them.
	if err := h.links.blockChassis(); err != nil {
		return err
	}
	h.writeRoutes()
	h.links.checkVRF()
	if err := cmp.Or(h.links.deliver(h.delivered), h.links.announceInVRF(h.announced), h.links.carrier()); err != nil {
		return err
	}
	h.voiceDoubts(time.Now())
	return nil
}

// writeRoutes writes the tables whose failure is no reason to withdraw: one route that
// the kernel refuses must not take down the rest. The next call tries it again.
func (h *Hop) writeRoutes() {
	if h.links == nil {
		return
	}
	problem := ""
	if err := cmp.Or(h.links.routeBack(h.wayBack), h.links.proxy(h.elsewhere)); err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != h.routesErr {
		h.log.Warn("cannot write part of the way back to the fabric", "error", problem)
	}
	h.routesErr = problem
}

func (h *Hop) remove() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.removeLinks()
}

func (h *Hop) removeLinks() {
	if h.links != nil {
		h.links.close()
		h.links = nil
	}
}

func (h *Hop) trouble() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fault
}

func (h *Hop) ready(ctx context.Context) error {
	if err := h.trouble(); err != nil || h.cfg.Agent.Ready == nil {
		return err
	}
	return h.cfg.Agent.Ready(ctx)
}

func (h *Hop) observe(s evpn.Status) {
	h.noteVerdicts(s.Verdicts)
	if h.cfg.Agent.Observe != nil {
		h.cfg.Agent.Observe(s)
	}
}

func (h *Hop) noteVerdicts(verdicts []evpn.Verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if elsewhere := h.cfg.elsewhere(verdicts); !maps.Equal(elsewhere, h.elsewhere) {
		h.elsewhere = elsewhere
		h.writeRoutes()
	}
	var held []netip.Prefix
	for _, v := range verdicts {
		if v.Reason == evpn.NoPath {
			held = append(held, v.Destination)
		}
	}
	if len(held) > h.noPath {
		h.log.Warn("not announcing routes that the hop cannot deliver; it takes single addresses, and needs a provider gateway for each of their subnets",
			"count", len(held), "first", held[0])
	}
	h.noPath = len(held)
}

// SetFabric makes these routes the hop's whole way back to the fabric. It is made for a
// speaker's Import. It does nothing if FRR or the provider network's wire is the way back.
func (h *Hop) SetFabric(routes []evpn.Route) {
	if h.cfg.InboundOnly || h.cfg.hasVRF() {
		return
	}
	w := h.cfg.planWayBack(routes)
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.overLimit > 0 && h.wayBack.overLimit == 0 {
		h.log.Warn("the fabric has more routes than the limit, so the longest prefixes are left out; have it send fewer, or raise the limit",
			"limit", h.cfg.MaxRoutes, "left_out", w.overLimit)
	}
	if w.sharedMAC > 0 && h.wayBack.sharedMAC == 0 {
		h.log.Warn("two VTEPs have one Router's MAC, so the routes of one are left out; give each its own", "left_out", w.sharedMAC)
	}
	h.wayBack = w
	h.writeRoutes()
}

// FabricRoutes counts the destinations that the hop took from [Hop.SetFabric], and those that it left out.
func (h *Hop) FabricRoutes() (taken, leftOut int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.wayBack.routes), h.wayBack.overLimit + h.wayBack.sharedMAC
}
