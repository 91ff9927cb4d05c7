package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/leak"
)

func scrape(registry *prometheus.Registry) string {
	w := httptest.NewRecorder()
	(&metrics{registry: registry}).handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

// pacedAuditor runs an auditor whose audits each take a second, and find one thing.
type pacedAuditor struct {
	registry *prometheus.Registry
	wake     chan struct{}
	audits   atomic.Int64
	failing  atomic.Bool
}

func startPacedAuditor(t *testing.T) *pacedAuditor {
	p := &pacedAuditor{registry: prometheus.NewRegistry(), wake: make(chan struct{}, 1)}
	a := &auditor{database: northbound, connected: func() bool { return true }, wake: p.wake, audit: func(ctx context.Context) (outcome, error) {
		p.audits.Add(1)
		if sleep(ctx, time.Second); p.failing.Load() {
			return outcome{}, errors.New("no answer")
		}
		return outcome{findings: []leak.Finding{{Code: leak.RouterDown, Severity: leak.Broken}}, work: time.Second}, nil
	}}
	a.export(p.registry)
	log := slog.New(slog.DiscardHandler)
	go a.run(t.Context(), newBoard(p.registry, log), log)
	return p
}

func (p *pacedAuditor) change() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func TestAuditsFollowChangesAndTakeASmallShareOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPacedAuditor(t)
		time.Sleep(time.Hour)
		assert.EqualValues(t, 1, p.audits.Load(), "an idle cloud is audited once")
		assert.Contains(t, scrape(p.registry), `ovnleak_audit_lag_seconds{database="northbound"} 0`+"\n")

		p.change()
		time.Sleep(time.Second / 2)
		assert.EqualValues(t, 2, p.audits.Load(), "a change after a lull is audited at once")

		for range 10_000 {
			p.change()
			time.Sleep(time.Second / 10)
		}
		assert.InDelta(t, 2+50, p.audits.Load(), 1, "1,000 seconds of churn")

		before := p.audits.Load()
		p.change()
		time.Sleep(time.Hour)
		assert.Greater(t, p.audits.Load(), before, "the last change is not forgotten")
	})
}

func TestFailedAuditsKeepTheFindingsAndSaySo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPacedAuditor(t)
		time.Sleep(time.Hour)
		p.failing.Store(true)
		p.change()
		time.Sleep(200 * time.Second)
		page := scrape(p.registry)
		assert.Contains(t, page, `ovnleak_findings{code="RouterDown",severity="broken"} 1`)
		assert.Contains(t, page, `ovnleak_audit_up{database="northbound"} 0`)
		assert.Contains(t, page, `ovnleak_audit_lag_seconds{database="northbound"} 200`)

		p.failing.Store(false)
		time.Sleep(5 * time.Second)
		assert.Contains(t, scrape(p.registry), `ovnleak_audit_up{database="northbound"} 1`, "no further change is needed")
	})
}

func TestThousandsOfFindingsAreCountedInFullAndLoggedInPart(t *testing.T) {
	var log strings.Builder
	registry := prometheus.NewRegistry()
	b := newBoard(registry, slog.New(slog.NewTextHandler(&log, nil)))
	post := func(database string, findings []leak.Finding) string {
		log.Reset()
		b.post(t.Context(), database, findings)
		return log.String()
	}
	findings := make([]leak.Finding, 5000)
	for i := range findings {
		findings[i] = leak.Finding{Code: leak.NotAdvertised, Severity: leak.Broken, SubnetID: fmt.Sprint(i), Message: "one address"}
	}

	lines := post(southbound, findings)
	assert.Equal(t, 21, strings.Count(lines, "\n"))
	assert.Contains(t, lines, `level=ERROR msg="finding appeared" code=NotAdvertised severity=broken subnet=0 detail="one address"`)
	assert.Contains(t, lines, `level=ERROR msg="more findings appeared" count=4980 codes=map[NotAdvertised:4980]`)

	post(northbound, findings[:1])
	assert.Contains(t, scrape(registry), `ovnleak_findings{code="NotAdvertised",severity="broken"} 5001`)
	post(northbound, nil)

	reworded := append([]leak.Finding{{Code: leak.NotAdvertised, Severity: leak.Broken, SubnetID: "0", Message: "two addresses"}}, findings[1:]...)
	assert.Empty(t, post(southbound, reworded))

	assert.Contains(t, post(southbound, nil), `level=INFO msg="more findings cleared" count=4980`)
	assert.Contains(t, scrape(registry), `ovnleak_findings{code="NotAdvertised",severity="broken"} 0`)
}
