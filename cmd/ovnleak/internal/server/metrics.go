package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
)

// metrics are served without a token, so no label names a subnet or a tenant.
type metrics struct {
	registry *prometheus.Registry

	calls, passes                          *prometheus.CounterVec
	callTime, requestTime                  *prometheus.HistogramVec
	transactions, writes                   prometheus.Counter
	leaks, gatewaysLost, misrouted, passed prometheus.Gauge
	suspended                              prometheus.Gauge
}

func newMetrics(h *health) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	flag := func(name, help string, set func() bool) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return oneIf(set()) })
	}
	flag("ovnleak_northbound_connected", "Whether there is a connection to the Northbound database.", h.connected)
	flag("ovnleak_ready", "Whether /readyz answers 200.", func() bool { return h.problem() == "" })
	return &metrics{
		registry: registry,
		calls: add.NewCounterVec(prometheus.CounterOpts{
			Name: "ovnleak_manager_calls_total", Help: "Calls of the leak manager, by method and outcome.",
		}, []string{"method", "reason"}),
		callTime: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ovnleak_manager_call_duration_seconds", Help: "Time that calls of the leak manager took.",
		}, []string{"method"}),
		transactions: add.NewCounter(prometheus.CounterOpts{
			Name: "ovnleak_manager_transactions_total", Help: "Round trips of the leak manager to the database.",
		}),
		writes: add.NewCounter(prometheus.CounterOpts{
			Name: "ovnleak_manager_writes_total", Help: "Calls of the leak manager that committed a write.",
		}),
		passes: add.NewCounterVec(prometheus.CounterOpts{
			Name: "ovnleak_follower_passes_total", Help: "Passes of the follower, by outcome.",
		}, []string{"reason"}),
		passed: add.NewGauge(prometheus.GaugeOpts{
			Name: "ovnleak_follower_last_success_timestamp_seconds", Help: "When the follower last completed a pass.",
		}),
		leaks: add.NewGauge(prometheus.GaugeOpts{
			Name: "ovnleak_leaks", Help: "Leaked subnets, at the follower's last complete pass.",
		}),
		gatewaysLost: add.NewGauge(prometheus.GaugeOpts{
			Name: "ovnleak_leaks_without_gateway", Help: "Leaked subnets whose router has no gateway, at that pass.",
		}),
		misrouted: add.NewGauge(prometheus.GaugeOpts{
			Name: "ovnleak_leaks_misrouted", Help: "Those of them whose traffic reaches someone else, who now holds the address.",
		}),
		suspended: add.NewGauge(prometheus.GaugeOpts{
			Name: "ovnleak_leaks_suspended", Help: "Leaks that wait for their switch or router to return, at that pass.",
		}),
		requestTime: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ovnleak_http_request_duration_seconds", Help: "Time that API requests took, by method and status.",
		}, []string{"method", "code"}),
	}
}

func (m *metrics) observeCall(c lifecycle.Call) {
	m.calls.WithLabelValues(c.Method, leak.Reason(c.Err)).Inc()
	m.callTime.WithLabelValues(c.Method).Observe(c.Duration.Seconds())
	m.transactions.Add(float64(c.Transactions))
	if c.Wrote {
		m.writes.Inc()
	}
}

func (m *metrics) observePass(pass neutron.Pass, err error) {
	m.passes.WithLabelValues(leak.Reason(err)).Inc()
	if err != nil {
		return // a failed pass knows nothing, and zero would say that the leaks are gone
	}
	lost := 0
	for _, l := range pass.Leaks {
		if l.GatewayLost {
			lost++
		}
	}
	m.leaks.Set(float64(len(pass.Leaks)))
	m.gatewaysLost.Set(float64(lost))
	m.misrouted.Set(float64(len(pass.Misrouted)))
	m.suspended.Set(float64(len(pass.Suspended)))
	m.passed.SetToCurrentTime()
}

func (m *metrics) instrument(next http.Handler) http.Handler {
	return promhttp.InstrumentHandlerDuration(m.requestTime, next)
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
