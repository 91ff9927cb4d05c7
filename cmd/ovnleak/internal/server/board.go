package server

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ovnleak/ovnleak/leak"
)

// maxLogged is how many of the findings that one audit brings, or clears, get a line each.
const maxLogged = 20

// A board holds the current findings. It counts them in a metric, and logs their changes.
type board struct {
	gauge *prometheus.GaugeVec
	log   *slog.Logger

	mu       sync.Mutex
	findings map[string][]leak.Finding // by database
	counts   map[kind]int              // a kind that has cleared stays, at zero
}

type kind struct {
	code     leak.Code
	severity leak.Severity
}

func newBoard(registry prometheus.Registerer, log *slog.Logger) *board {
	return &board{
		gauge: promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
			Name: "ovnleak_findings", Help: "What \"ovnleak doctor\" would list, by code and severity, at the latest audit that succeeded.",
		}, []string{"code", "severity"}),
		log: log, findings: map[string][]leak.Finding{}, counts: map[kind]int{},
	}
}

// post replaces a database's findings. They come the worst first.
func (b *board) post(ctx context.Context, database string, findings []leak.Finding) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.findings[database]
	b.findings[database] = findings
	b.tell(ctx, "cleared", without(before, findings), func(leak.Severity) slog.Level { return slog.LevelInfo })
	b.tell(ctx, "appeared", without(findings, before), levelOf)

	for _, f := range before {
		b.counts[kind{f.Code, f.Severity}]--
	}
	for _, f := range findings {
		b.counts[kind{f.Code, f.Severity}]++
	}
	for k, n := range b.counts {
		b.gauge.WithLabelValues(string(k.code), k.severity.String()).Set(float64(n))
	}
}

// tell logs the first few findings, and counts the rest by code in one line.
func (b *board) tell(ctx context.Context, event string, findings []leak.Finding, level func(leak.Severity) slog.Level) {
	shown := min(len(findings), maxLogged)
	for _, f := range findings[:shown] {
		b.log.Log(ctx, level(f.Severity), "finding "+event, "code", f.Code, "severity", f.Severity.String(), "subnet", f.SubnetID, "detail", f.Message)
	}
	if rest := findings[shown:]; len(rest) > 0 {
		codes := map[leak.Code]int{}
		for _, f := range rest {
			codes[f.Code]++
		}
		b.log.Log(ctx, level(rest[0].Severity), "more findings "+event, "count", len(rest), "codes", codes)
	}
}

func levelOf(s leak.Severity) slog.Level {
	switch s {
	case leak.Info:
		return slog.LevelInfo
	case leak.Warning:
		return slog.LevelWarn
	default:
		return slog.LevelError
	}
}

// without returns the findings that are not among the others. A subnet's finding stays the
// same one when only its message changes, as when it lists another VM's address.
func without(findings, others []leak.Finding) (rest []leak.Finding) {
	identity := func(f leak.Finding) leak.Finding {
		if f.SubnetID != "" {
			f.Message = ""
		}
		return f
	}
	known := make(map[leak.Finding]bool, len(others))
	for _, f := range others {
		known[identity(f)] = true
	}
	for _, f := range findings {
		if !known[identity(f)] {
			rest = append(rest, f)
		}
	}
	return rest
}
