package server

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ovnleak/ovnleak/internal/audit"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/watch"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// The values of the label "database".
const (
	northbound = "northbound"
	southbound = "southbound"
)

const (
	// settleTime passes between a change and its audit, so that the follower can
	// first mend what it mends at once.
	settleTime = 250 * time.Millisecond

	// After an audit, the auditor rests for restFactor times as long as it worked,
	// within these bounds. So a cloud that never stops changing keeps it busy for about
	// a twentieth of the time.
	restFactor = 19
	minRest    = time.Second
	maxRest    = time.Minute

	// pollInterval is for an audit that has read an address set, which the live view leaves out.
	pollInterval = 15 * time.Second

	retryAfter   = 2 * time.Second
	auditTimeout = 2 * time.Minute
)

// An auditor repeats one database's audit whenever rows change.
// Each database has its own, so that the loss of one hides no finding of the other.
type auditor struct {
	database  string
	audit     func(context.Context) (outcome, error)
	connected func() bool
	wake      <-chan struct{} // if set, signals more changes than the outcome's channel does

	succeeded atomic.Bool               // the latest audit did
	behind    atomic.Pointer[time.Time] // since when an audit has been due; nil if none is
}

// outcome is what one audit gave.
type outcome struct {
	findings  []leak.Finding
	work      time.Duration   // what it cost, leaving out idle waits
	outdated  <-chan struct{} // closed once the Northbound rows differ from those that it saw
	unwatched bool            // it also depends on rows whose changes nothing signals
}

func northboundAuditor(m *lifecycle.Manager, nb *ovsclient.Conn) *auditor {
	return &auditor{database: northbound, connected: nb.Connected, audit: func(ctx context.Context) (o outcome, err error) {
		if _, err := engine.Of(m).State(ctx); err != nil { // waiting for the view to load is not the audit's work
			return o, err
		}
		started, reads := time.Now(), engine.Of(m).DetailReads()
		o.outdated = engine.Of(m).NextChange()
		o.findings, err = m.Audit(ctx)
		o.work, o.unwatched = time.Since(started), engine.Of(m).DetailReads() > reads
		return o, err
	}}
}

// southboundAuditor watches sb until ctx ends.
func southboundAuditor(ctx context.Context, m *lifecycle.Manager, sb *ovsclient.Conn, log *slog.Logger) *auditor {
	// An OVN without dynamic routing refuses this watch, but its BGP router can have no uplinks either.
	wake, _ := watch.Func(sb, log)(ctx, append(audit.UplinkQuery(), audit.SelectAdvertised)...) // it never fails
	return &auditor{database: southbound, connected: sb.Connected, wake: wake, audit: func(ctx context.Context) (outcome, error) {
		// The call's own duration would include the grace that it gives northd.
		timed, outdated := &timedDatabase{db: sb}, engine.Of(m).NextChange()
		report, err := m.AuditSouthbound(ctx, timed)
		return outcome{findings: report.Findings, work: timed.spent, outdated: outdated}, err
	}}
}

// timedDatabase adds up how long its transactions take. It serves one goroutine.
type timedDatabase struct {
	db    lifecycle.Transactor
	spent time.Duration
}

func (t *timedDatabase) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	started := time.Now()
	results, err := t.db.Transact(ctx, ops...)
	t.spent += time.Since(started)
	return results, err
}

// export adds the metrics that say whether the auditor's findings can be trusted.
func (a *auditor) export(registry prometheus.Registerer) {
	add := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"database": a.database}, registry))
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "ovnleak_audit_up", Help: "Whether the database is connected, and its latest audit succeeded.",
	}, func() float64 { return oneIf(a.succeeded.Load() && a.connected()) })
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "ovnleak_audit_lag_seconds", Help: "How long a change has been waiting for its audit; 0 if the findings are current.",
	}, func() float64 {
		if since := a.behind.Load(); since != nil {
			return time.Since(*since).Seconds()
		}
		return 0
	})
}

// run audits until ctx ends. While audits fail, the board keeps the last findings.
func (a *auditor) run(ctx context.Context, board *board, log *slog.Logger) {
	var lastErr string
	for rested := time.Now(); ; {
		now := time.Now()
		a.behind.CompareAndSwap(nil, &now)
		if !sleep(ctx, max(settleTime, time.Until(rested))) {
			return
		}
		o, err := a.once(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			if a.succeeded.Store(false); err.Error() != lastErr {
				log.WarnContext(ctx, "cannot audit; trying again", "database", a.database, "error", err)
			}
			lastErr, rested = err.Error(), time.Now().Add(retryAfter)
			continue
		}
		board.post(ctx, a.database, o.findings)
		a.succeeded.Store(true)
		a.behind.Store(nil)
		lastErr, rested = "", time.Now().Add(min(max(restFactor*o.work, minRest), maxRest))
		var poll <-chan time.Time
		if o.unwatched {
			poll = time.After(pollInterval)
		}
		select {
		case <-poll:
		case <-o.outdated:
		case <-a.wake:
		case <-ctx.Done():
		}
	}
}

func (a *auditor) once(ctx context.Context) (outcome, error) {
	select {
	case <-a.wake: // this audit sees that change
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	return a.audit(ctx)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
