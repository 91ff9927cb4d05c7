package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
)

// remedy is a command that mends something. The zero value is none.
type remedy struct {
	purpose string // such as "To advertise prefixes, run"
	command string // quoted for a shell
}

// String gives the command a line of its own, for pasting.
func (r remedy) String() string { return r.purpose + ":\n  " + safe(r.command) }

// remedyError is a refusal, and the command that lifts it.
type remedyError struct {
	refusal error
	remedy
}

func (e *remedyError) Error() string { return e.refusal.Error() + ". " + e.purpose + ": " + e.command }
func (e *remedyError) Unwrap() error { return e.refusal }

// withRemedy adds to a refusal the command that lifts it, where there is one.
// It returns any other error, and nil, as it is.
func (a *app) withRemedy(ctx context.Context, s session, err error) error {
	var refusal *leak.Error
	if !errors.As(err, &refusal) || errors.As(err, new(*remedyError)) {
		return err
	}
	if r := a.remedies(ctx, s)(leak.Code(leak.Reason(refusal)), refusal.SubnetID); r != (remedy{}) {
		return &remedyError{err, r}
	}
	return err
}

// remedies returns a function that finds the remedy for a refusal or a finding.
// It reads what it needs once, and has no remedy where it cannot read.
func (a *app) remedies(ctx context.Context, s session) func(code leak.Code, subnetID string) remedy {
	state := sync.OnceValues(func() (*planner.State, error) { return s.state(ctx) })
	cloud := sync.OnceValues(func() (*neutron.Cloud, error) {
		state, err := state()
		if err != nil {
			return nil, err
		}
		cloud, _, err := inventory.ReadCloud(ctx, s.nb, state)
		return cloud, err
	})
	repairable := sync.OnceValue(func() []string {
		res, _ := repair(ctx, session{s.conn, s.nb, s.manager.DryRun(), s.router})
		return subnetIDs(slices.Concat(res.Changed, res.Removed))
	})
	return func(code leak.Code, subnetID string) remedy {
		switch code {
		case leak.GatewayLost, leak.NextHopTaken, leak.InterfaceMissing:
			if slices.Contains(repairable(), subnetID) {
				return remedy{"To follow what the cloud has changed, run", a.commandLine("repair")}
			}
			if code == leak.NextHopTaken {
				return remedy{"To drop the traffic of leaks without a gateway, run", a.commandLine("settings", "set", "--discard-without-gateway")}
			}
		case leak.RowMissing, leak.RowAltered, leak.Orphan, leak.SwitchGone, leak.HandoffOutOfStep:
			return remedy{"To make the rows match the leaks, run", a.commandLine("repair")}
		case leak.Suspended:
			return remedy{"To resume the leaks whose rows are back, run", a.commandLine("repair")}
		case leak.ProviderDelivery:
			if state, err := state(); err == nil && state.Delivery() != leak.DeliveryProvider {
				return remedy{"To hand the traffic off, run", a.commandLine("repair")}
			}
			return remedy{"To carry traffic from every chassis, run", a.commandLine("settings", "set", "--delivery", leak.DeliveryAuto.String())}
		case codeOf(leak.ErrOldOVN):
			if state, err := state(); err == nil {
				return a.remedyForOldOVN(state)
			}
		case codeOf(leak.ErrLedgerLost):
			return a.remedyForLostLedger(ctx, s)
		case codeOf(leak.ErrNoProvider):
			state, stateErr := state()
			if cloud, err := cloud(); cmp.Or(stateErr, err) == nil {
				return a.remedyForNoProvider(state, cloud.Candidates(subnetID))
			}
		}
		return remedy{}
	}
}

func codeOf(cause error) leak.Code { return leak.Code(leak.Reason(cause)) }

func (a *app) remedyForNoProvider(state *planner.State, candidates []leak.Subnet) remedy {
	port, addr, lacking := audit.MissingProvider(state.Rows(), candidates)
	if !lacking {
		return remedy{}
	}
	purpose := "To give it that address, run"
	if port == "" || !addr.IsValid() {
		purpose = "The rows do not show enough. Fill in the words in capitals, and run"
	}
	return remedy{purpose, a.commandLine("settings", "set", "--provider", providerFlag(port, addr))}
}

// remedyForOldOVN is none when OVN is too old for prefixes too.
func (a *app) remedyForOldOVN(state *planner.State) remedy {
	router := leak.BGPRouter{DynamicRouting: true, OVNVersion: state.Rows().BGPRouter().Version()}
	settings, err := state.Settings()
	if err != nil || settings.Advertise == leak.Prefixes || router.Ready(leak.Settings{Advertise: leak.Prefixes}) != nil {
		return remedy{}
	}
	return remedy{"To advertise prefixes, run", a.commandLine("settings", "set", "--advertise", leak.Prefixes.String())}
}

// remedyForLostLedger keeps the mode that the rows show, so that pasting it
// converts no leak.
func (a *app) remedyForLostLedger(ctx context.Context, s session) remedy {
	var mode leak.Advertise
	if _, err := s.manager.DryRun().Configure(ctx, func(shown *leak.Settings) { mode = shown.Advertise }); err != nil {
		return remedy{}
	}
	return remedy{"To rebuild it, add any other settings that you had, and run", a.commandLine("settings", "set", "--advertise", mode.String())}
}

// commandLine returns an ovnleak command for a shell. It repeats the flags that
// chose this database and router, so that it acts on the same ones.
func (a *app) commandLine(args ...string) string {
	words := append([]string{"ovnleak"}, args...)
	for _, name := range []string{"nb", "private-key", "certificate", "ca-cert", "ssl-server-name", "router"} {
		if flag := a.flags.Lookup(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	return shellLine(words)
}

func shellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellQuote(word)
	}
	return strings.Join(quoted, " ")
}
