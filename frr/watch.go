package frr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/ovnleak/ovnleak/internal/pace"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// WatchConfig says what [Watch] keeps in step.
type WatchConfig struct {
	Source Source
	// Vtysh is the program that talks to FRR, and its first arguments. Nil means "vtysh".
	Vtysh []string
	// Logger hears of each change and failure. Nil is silent.
	Logger *slog.Logger
}

// checkEvery is how soon a bgpd that has restarted gets its lists back.
const checkEvery = 5 * time.Second

// Watch keeps the lists of a running bgpd in step with the leaks, until ctx ends, and
// returns ctx's error. It sends only differences, and a route that stays permitted is
// never withdrawn. Other entries in those two lists are removed.
//
// If db streams, as ovsclient.Conn does, a change is sent at once. Otherwise Watch reads
// every five seconds. It leaves the lists as they are while it cannot read the leaks: the
// database is away, its ledger is damaged, or the ledger that it had has vanished.
func Watch(ctx context.Context, db lifecycle.Transactor, cfg WatchConfig) error {
	if err := ValidateName(cmp.Or(cfg.Source.Name, DefaultName)); err != nil {
		return err
	}
	log, shell := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), vtysh(cfg.Vtysh)
	if len(shell) == 0 {
		shell = vtysh{"vtysh"}
	}
	changed := make(chan struct{}, 1)
	read, stop := cfg.Source.follow(db, changed)
	defer stop()
	hadLedger, inStep, wasJoined := false, false, true
	return pace.Loop[int]{
		Interval: checkEvery, Changed: changed,
		Pass: func(ctx context.Context, _ bool) (sent int, _ error) {
			state, err := read(ctx)
			if err != nil {
				return 0, err
			}
			if hadLedger = hadLedger || state.HasLedger(); hadLedger && !state.HasLedger() {
				return 0, errors.New("the ledger has vanished; restore it, or restart this if that was meant")
			}
			filter, err := cfg.Source.filter(state)
			if err != nil {
				return 0, err
			}
			joined := cfg.Source.joined(state)
			if wasJoined && !joined {
				log.WarnContext(ctx, "this chassis has no uplink, so the lists will deny everything; join it, or correct its name", "chassis", cfg.Source.Chassis)
			}
			wasJoined = joined
			return shell.update(ctx, filter)
		},
		Done: func(sent int, err error) {
			if err == nil && (sent > 0 || !inStep) {
				log.InfoContext(ctx, "FRR's lists are in step", "commands", sent)
			}
			inStep = err == nil
		},
		Warn: func(err error) { log.WarnContext(ctx, "FRR's lists stay as they are", "error", err) },
	}.Run(ctx)
}

// vtysh is a command line that runs FRR's shell.
type vtysh []string

// update makes bgpd's lists those of a filter, and returns how many commands that took.
// It reads them back, because vtysh can fail and still exit with 0.
func (v vtysh) update(ctx context.Context, filter Filter) (sent int, _ error) {
	commands, err := v.changes(ctx, filter)
	if err != nil || commands == "" {
		return 0, err
	}
	said, err := v.run(ctx, commands, "--inputfile", "/dev/stdin")
	if err != nil {
		return 0, err
	}
	if left, err := v.changes(ctx, filter); err != nil || left != "" {
		return 0, cmp.Or(err, fmt.Errorf("bgpd has not taken %.200q; vtysh said %.200q", left, said))
	}
	return strings.Count(commands, "\n"), nil
}

func (v vtysh) changes(ctx context.Context, filter Filter) (string, error) {
	running, err := v.run(ctx, "", "--command", "show running-config")
	if err != nil {
		return "", err
	}
	if !strings.Contains(running, "Current configuration") {
		return "", fmt.Errorf("vtysh showed no configuration, and said %.200q; check that this user may run it", running)
	}
	return filter.changes(running)
}

// run talks to bgpd alone, since no other daemon needs the lists, and each is slow to load them.
func (v vtysh) run(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, v[0], slices.Concat(v[1:], []string{"--daemon", "bgpd"}, args)...) //nolint:gosec // the caller names the program
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("running %s: %w: %.200q; check that bgpd runs, and that this user may talk to it", v[0], err, out)
	}
	return string(out), nil
}
