package lifecycle_test

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// call runs the commands that call the manager, and checks what holds for
// every call: it is one write at most, and none if it fails or only reads.
func (s *script) call(verb string, args []string) bool {
	m, mayWrite := s.manager(), true
	if verb == "dry-run" {
		m, mayWrite, verb, args = m.DryRun(), false, args[0], args[1:]
	}
	before := s.writes.Load()
	var err error
	if query := s.query(m, verb, args); query != nil {
		mayWrite, err = false, query(s.t.Context())
	} else if change := s.change(m, verb, args); change != nil {
		var result lifecycle.Result
		if result, err = change(s.t.Context()); err == nil {
			s.printResult(result)
		}
	} else {
		return false
	}
	if err != nil {
		s.failed, mayWrite = true, false
		s.printf("error %s", s.describeRefusal(err))
	}
	writes := s.writes.Load() - before
	require.True(s.t, writes == 0 || writes == 1 && mayWrite, "%s %v made %d writes, with error %v", verb, args, writes, err)
	return true
}

// query returns the read-only call with this name, or nil. The call prints its answer.
func (s *script) query(m *lifecycle.Manager, verb string, args []string) func(context.Context) error {
	return map[string]func(context.Context) error{
		"check": func(ctx context.Context) error { return m.Check(ctx, mapEach(args, s.subnet)...) },
		"leaks": func(ctx context.Context) error {
			leaks, err := m.Leaks(ctx)
			if err == nil {
				s.printLines(mapEach(leaks, describeLeak), "no leaks")
			}
			return err
		},
		"lookup": func(ctx context.Context) error {
			l, ok, err := m.Lookup(ctx, args[0])
			if ok {
				s.printf("%s", describeLeak(l))
			} else if err == nil {
				s.printf("%s is not leaked", args[0])
			}
			return err
		},
		"settings": func(ctx context.Context) error {
			settings, err := m.Settings(ctx)
			if err == nil {
				s.printf("%+v", settings)
			}
			return err
		},
		"audit": func(ctx context.Context) error {
			findings, err := m.Audit(ctx)
			if err == nil {
				s.printLines(mapEach(findings, leak.Finding.String), "no findings")
			}
			return err
		},
	}[verb]
}

type changeCall = func(context.Context) (lifecycle.Result, error)

// change returns the write call with this name, or nil.
func (s *script) change(m *lifecycle.Manager, verb string, args []string) changeCall {
	return map[string]changeCall{
		"repair": m.Repair,
		"enable": func(ctx context.Context) (lifecycle.Result, error) {
			return m.Enable(ctx, mapEach(args, s.subnet)...)
		},
		"disable": func(ctx context.Context) (lifecycle.Result, error) {
			return m.Disable(ctx, args...)
		},
		"event": func(ctx context.Context) (lifecycle.Result, error) {
			return m.Handle(ctx, s.event(args[0], args[1], args[2:]))
		},
		"sync": func(ctx context.Context) (lifecycle.Result, error) {
			return m.Sync(ctx, wanting(mapEach(args, s.subnet)...))
		},
		"reconcile": func(ctx context.Context) (lifecycle.Result, error) {
			return m.Reconcile(ctx, args[0], wantingOne(s.subnet(args[0]), args[1] == "leaked"))
		},
		"configure": func(ctx context.Context) (lifecycle.Result, error) {
			return m.Configure(ctx, func(settings *leak.Settings) { require.Empty(s.t, s.editSettings(settings, args)) })
		},
		"apply-leaks": func(ctx context.Context) (lifecycle.Result, error) {
			return m.ApplyLeaks(ctx, mapEach(args, s.subnet))
		},
		"apply": func(ctx context.Context) (lifecycle.Result, error) {
			var settings leak.Settings
			ids := s.editSettings(&settings, args)
			return m.Apply(ctx, settings, mapEach(ids, s.subnet))
		},
	}[verb]
}

func (s *script) event(kind, id string, rest []string) lifecycle.Event {
	event, ok := map[string]lifecycle.Event{
		"interface-removed": lifecycle.InterfaceRemoved{RouterID: id, SubnetIDs: rest},
		"subnet-deleted":    lifecycle.SubnetDeleted{SubnetID: id},
		"network-deleted":   lifecycle.NetworkDeleted{NetworkID: id},
		"router-deleted":    lifecycle.RouterDeleted{RouterID: id},
		"gateway-removed":   lifecycle.GatewayRemoved{RouterID: id},
		"gateway-set":       lifecycle.GatewaySet{RouterID: id, Gateways: s.gateways[id]},
	}[kind]
	require.True(s.t, ok, "unknown event %s", kind)
	return event
}

// editSettings applies the "name=value" arguments, and returns the others.
func (s *script) editSettings(settings *leak.Settings, args []string) (others []string) {
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		port, isProvider := strings.CutPrefix(name, "provider:")
		switch {
		case !ok:
			others = append(others, arg)
		case name == "advertise":
			require.NoError(s.t, settings.Advertise.UnmarshalText([]byte(value)))
		case name == "delivery":
			require.NoError(s.t, settings.Delivery.UnmarshalText([]byte(value)))
		case name == "reserved":
			settings.Reserved = mapEach(commaList(value), netip.MustParsePrefix)
		case name == "whole-networks-only":
			settings.WholeNetworksOnly = value == "true"
		case name == "discard-without-gateway":
			settings.DiscardWithoutGateway = value == "true"
		case name == "skip-version-check":
			settings.SkipVersionCheck = value == "true"
		case isProvider && value == "":
			delete(settings.Providers, port)
		case isProvider:
			if settings.Providers == nil {
				settings.Providers = map[string][]netip.Prefix{}
			}
			settings.Providers[port] = mapEach(commaList(value), netip.MustParsePrefix)
		default:
			s.t.Fatalf("unknown setting %s", name)
		}
	}
	return others
}

func (s *script) printResult(r lifecycle.Result) {
	s.printf("%s", strings.TrimSpace(r.Plan.String()))
	for _, l := range r.Added {
		s.printf("added %s", describeLeak(l))
	}
	for _, l := range r.Changed {
		s.printf("changed %s", describeLeak(l))
	}
	for _, l := range r.Removed {
		s.printf("removed %s", describeLeak(l))
	}
	for _, id := range slices.Sorted(maps.Keys(r.Refused)) {
		s.printf("refused %s %s", id, s.describeRefusal(r.Refused[id]))
	}
	for _, f := range r.Warnings {
		s.printf("%v", f)
	}
}

func (s *script) describeRefusal(err error) string {
	class, _ := classify(s.t, err)
	status := map[error]int{leak.ErrInvalid: 400, leak.ErrConflict: 409, leak.ErrNotReady: 503}[class]
	return fmt.Sprintf("%d %s: %v", status, leak.Reason(err), err)
}

func describeLeak(l leak.Leak) string {
	text := fmt.Sprintf("%s %v on %s via %s at %v, owner %s", l.SubnetID, l.CIDR, l.Switch, l.RouterID, l.NextHop, l.Owner)
	if l.Handoff {
		text += ", by handoff"
	}
	if l.GatewayLost {
		text += ", gateway lost"
	}
	return text
}
