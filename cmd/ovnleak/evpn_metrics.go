package main

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ovnleak/ovnleak/evpn"
	"github.com/ovnleak/ovnleak/evpn/dataplane"
)

var (
	evpnRoute = prometheus.NewDesc("ovnleak_evpn_route",
		"Whether this chassis owns a route, and why. Routes that are NotLocal are left out.", []string{"destination", "reason"}, nil)
	evpnRoutes    = prometheus.NewDesc("ovnleak_evpn_routes", "The router's routes, by why this chassis owns them or not.", []string{"reason"}, nil)
	evpnAnnounced = prometheus.NewDesc("ovnleak_evpn_announced_routes", "The routes that the speaker holds, or FRR's VRF.", nil, nil)
	evpnReady     = prometheus.NewDesc("ovnleak_evpn_vni_ready", "Whether this chassis has the VNI ready.", nil, nil)
	evpnReadable  = prometheus.NewDesc("ovnleak_evpn_database_up", "Whether the latest read of the Southbound database succeeded.", nil, nil)
	evpnLastRead  = prometheus.NewDesc("ovnleak_evpn_last_read_timestamp_seconds", "When a read last succeeded.", nil, nil)
	evpnFabric    = prometheus.NewDesc("ovnleak_evpn_fabric_routes", "The fabric's routes that the hop took as its way back, or left out.", []string{"state"}, nil)
)

// agentCollector reports an agent's latest status.
type agentCollector struct {
	latest atomic.Pointer[evpn.Status]
	hop    *dataplane.Hop // nil if the agent only announces
}

func (c *agentCollector) observe(s evpn.Status) { c.latest.Store(&s) }

func (*agentCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{evpnRoute, evpnRoutes, evpnAnnounced, evpnReady, evpnReadable, evpnLastRead, evpnFabric} {
		descs <- d
	}
}

func (c *agentCollector) Collect(metrics chan<- prometheus.Metric) {
	s := c.latest.Load()
	if s == nil {
		return
	}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	gauge(evpnAnnounced, float64(s.Announced))
	gauge(evpnReady, oneIf(s.ReadyErr == nil))
	gauge(evpnReadable, oneIf(s.ReadErr == nil))
	if !s.LastRead.IsZero() {
		gauge(evpnLastRead, float64(s.LastRead.Unix()))
	}
	if c.hop != nil {
		taken, leftOut := c.hop.FabricRoutes()
		gauge(evpnFabric, float64(taken), "taken")
		gauge(evpnFabric, float64(leftOut), "left_out")
	}
	counts := map[evpn.Reason]float64{}
	for _, v := range s.Verdicts {
		// Or every chassis would have a series for every route in the cloud.
		if counts[v.Reason]++; v.Reason != evpn.NotLocal {
			gauge(evpnRoute, oneIf(v.Owner() != ""), v.Destination.String(), string(v.Reason))
		}
	}
	for reason, n := range counts {
		gauge(evpnRoutes, n, string(reason))
	}
}
