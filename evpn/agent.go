package evpn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// rereadAfter is how many times WithdrawAfter the routes go unread while their
// watch is silent, as it would be if it were broken.
const rereadAfter = 8

// Status is the outcome of one pass of an [Agent].
type Status struct {
	// Verdicts are by destination, as this chassis sees them; see [Verdict.On].
	// Only the gateway's chassis sees that a workload is on no chassis at all.
	// There are none while the agent has no reading that it trusts.
	Verdicts []Verdict
	// Announced counts the routes that the announcer last accepted.
	Announced int
	// LastRead is when the latest successful read began.
	LastRead time.Time
	// Why the database could not be read, the VNI is not ready, and the announcer
	// failed. The agent keeps trying each.
	ReadErr, ReadyErr, AnnounceErr error
}

// Agent announces the routes that one chassis owns.
type Agent struct {
	config    Config
	announcer Announcer
	view      view

	status    Status
	announced map[netip.Prefix][6]byte // the MAC of each route that was last accepted
	inStep    bool                     // the announcer has those, and no others
	noRoutes  bool                     // the latest successful read found that the router advertises nothing
}

// NewAgent checks config. It does no I/O.
func NewAgent(sb Transactor, announcer Announcer, config Config) (*Agent, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.WithdrawAfter = cmp.Or(config.WithdrawAfter, DefaultWithdrawAfter)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Ready == nil {
		config.Ready = InterfaceUp(fmt.Sprint("vxlan-", config.Template.VNI))
	}
	return &Agent{
		config: config, announcer: announcer,
		view: view{sb: sb, watch: config.Watch, router: config.Router, chassis: config.Chassis},
	}, nil
}

// Run follows the database until ctx ends, and then withdraws every route. It
// fails only if it cannot. Call it once.
func (a *Agent) Run(ctx context.Context) error {
	defer a.view.close()
	for woken := true; ctx.Err() == nil; woken = a.sleep(ctx) {
		a.pass(ctx, woken)
	}
	return a.announce(context.WithoutCancel(ctx), nil)
}

// sleep waits for the next pass, and reports whether a watch asked for it.
func (a *Agent) sleep(ctx context.Context) bool {
	pause := min(time.Second, a.config.WithdrawAfter/6)
	if left := time.Until(a.expiry()); left > 0 {
		pause = min(pause, left)
	}
	select {
	case <-a.view.routesMoved:
		a.view.routesStale = true
		return true
	case <-a.view.bindingsMoved:
		return true
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return false
}

// expiry is when the latest reading stops being trusted.
func (a *Agent) expiry() time.Time { return a.status.LastRead.Add(a.config.WithdrawAfter) }

func (a *Agent) pass(ctx context.Context, woken bool) {
	before := a.status
	a.look(ctx, woken)
	if ctx.Err() != nil {
		return
	}
	var wanted []Route
	a.status.Verdicts, wanted = a.decide()
	if a.status.AnnounceErr = a.announce(ctx, wanted); a.status.AnnounceErr != nil {
		// A new route that is refused must not keep an old one from being withdrawn.
		kept := slices.DeleteFunc(slices.Clone(wanted), func(r Route) bool { return a.announced[r.Destination] != r.RouterMAC })
		if len(kept) < len(a.announced) {
			_ = a.announce(ctx, kept) // the first error says why, and the next pass tries again
		}
	}

	a.logChange(before.ReadErr, a.status.ReadErr, "cannot read the database", "reading the database again")
	a.logChange(before.ReadyErr, a.status.ReadyErr, "the VNI is not ready", "the VNI is ready")
	a.logChange(before.AnnounceErr, a.status.AnnounceErr, "cannot announce", "announcing again")
	if a.config.Observe != nil {
		a.config.Observe(a.status)
	}
}

// look reads the database if that is due, and then checks the VNI. Silence from a
// watch proves nothing, so only a read puts off the expiry.
func (a *Agent) look(ctx context.Context, woken bool) {
	start, deadline := time.Now(), a.expiry()
	if !deadline.After(start) {
		if len(a.announced) > 0 {
			return // withdraw first: a read may hang
		}
		deadline = start.Add(a.config.WithdrawAfter)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	if woken || a.status.ReadErr != nil || start.Sub(a.status.LastRead) >= a.config.WithdrawAfter/3 {
		a.read(ctx, start)
	}
	if ctx.Err() == nil { // else nothing will be announced
		a.status.ReadyErr = a.config.Ready(ctx)
	}
}

// read gives up if the VNI stops being ready, so that a slow database cannot put
// off the withdrawal.
func (a *Agent) read(ctx context.Context, start time.Time) {
	ctx, giveUp := context.WithCancel(ctx)
	var checker sync.WaitGroup
	defer checker.Wait()
	defer giveUp()
	if len(a.announced) > 0 {
		checker.Go(func() {
			a.whileReady(ctx)
			giveUp()
		})
	}
	if start.Sub(a.view.routesRead) > rereadAfter*a.config.WithdrawAfter {
		a.view.routesStale = true
	}
	switch a.status.ReadErr = a.view.refresh(ctx); {
	case a.status.ReadErr == nil:
		a.status.LastRead = start
		a.warnOfNoRoutes()
	case errors.Is(a.status.ReadErr, ErrName): // the database did answer
		a.view.advertisements = nil
	}
}

// warnOfNoRoutes logs when the router begins to advertise nothing. The usual cause is
// an option that was set on a port, and that Neutron has since written over. The
// Southbound database does not show that option, so the agent cannot be sure.
func (a *Agent) warnOfNoRoutes() {
	before := a.noRoutes
	if a.noRoutes = len(a.view.advertisements) == 0; a.noRoutes && !before {
		a.config.Logger.Warn("the router advertises no routes; if it should, set options:dynamic-routing=true and "+
			"options:dynamic-routing-redistribute=nat (or nat,lb) on the Logical_Router, since Neutron rewrites the options of its ports",
			"router", a.config.Router)
	}
}

// whileReady returns once ctx ends or the VNI is not ready. It asks every second.
func (a *Agent) whileReady(ctx context.Context) {
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		if a.config.Ready(ctx) != nil {
			return
		}
	}
}

func (a *Agent) decide() (verdicts []Verdict, wanted []Route) {
	if !time.Now().Before(a.expiry()) {
		return nil, nil
	}
	verdicts = make([]Verdict, len(a.view.advertisements))
	for i, ad := range a.view.advertisements {
		if a.config.OwnGateways {
			ad = ad.ByOwnGateway()
		}
		verdicts[i] = Decide(ad, a.view.bindings)
		if verdicts[i].Reason == GatewayUnbound && a.config.OwnGateways {
			verdicts[i].Port = ad.OtherGateway // if there is one, only its own chassis sees it
		}
		_, seen := a.view.bindings[verdicts[i].Port]
		if nowhere := verdicts[i].Chassis == "" && (seen || verdicts[i].Port == ""); !nowhere {
			verdicts[i] = verdicts[i].On(a.config.Chassis, a.status.ReadyErr == nil)
		}
		if verdicts[i].Owner() != "" && a.config.Reaches != nil && !a.config.Reaches(ad.Destination) {
			verdicts[i].Reason = NoPath
		}
		if verdicts[i].Owner() == "" {
			continue
		}
		route := a.config.Template
		route.Destination = ad.Destination
		if a.config.FloatingIPMAC && verdicts[i].Distributed && unicast(ad.Workloads[0].MAC) {
			route.RouterMAC = ad.Workloads[0].MAC
		}
		wanted = append(wanted, route)
	}
	return verdicts, wanted
}

// announce hands over the wanted routes, unless the announcer has them.
func (a *Agent) announce(ctx context.Context, wanted []Route) error {
	macs := make(map[netip.Prefix][6]byte, len(wanted))
	for _, r := range wanted {
		macs[r.Destination] = r.RouterMAC
	}
	if a.inStep && maps.Equal(a.announced, macs) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.config.WithdrawAfter)
	defer cancel()
	err := a.announcer.AnnounceEVPN(ctx, wanted)
	if a.inStep = err == nil; err != nil { // it may have done a part
		return err
	}
	for p := range a.announced {
		if _, kept := macs[p]; !kept {
			a.config.Logger.Info("withdrew", "destination", p)
		}
	}
	for _, r := range wanted {
		if mac, had := a.announced[r.Destination]; !had || mac != r.RouterMAC {
			a.config.Logger.Info("announced", "destination", r.Destination)
		}
	}
	a.announced, a.status.Announced = macs, len(wanted)
	return nil
}

// logChange logs a fault when it begins, changes or ends.
func (a *Agent) logChange(before, now error, fault, recovery string) {
	switch {
	case now != nil && (before == nil || before.Error() != now.Error()):
		a.config.Logger.Warn(fault, "error", now)
	case now == nil && before != nil:
		a.config.Logger.Info(recovery)
	}
}
