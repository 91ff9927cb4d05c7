package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/ovnleak/ovnleak/speaker"
)

// daemonFlags are the flags of the commands that speak BGP.
type daemonFlags struct {
	logFlags
	config  speaker.Config
	peers   []string // read late, since a flag's error would repeat a password typed into one
	metrics string
	silent  bool // the command is to speak no BGP after all, so the daemon gets no speaker
}

// daemon is what such a command works with.
type daemon struct {
	speaker *speaker.Speaker
	log     *slog.Logger
	metrics prometheus.Registerer
}

func addDaemonFlags(cmd *cobra.Command) *daemonFlags {
	d := &daemonFlags{}
	c, f := &d.config, cmd.Flags()
	cmd.Long += "\n\n" + peerHelp
	f.Func("local-as", "our AS `NUMBER` (required)", func(text string) (err error) {
		c.AS, err = parseAS(text)
		return err
	})
	f.Func("router-id", "our BGP identifier, an IPv4 `ADDRESS` (default: one of this host's)", func(text string) (err error) {
		c.RouterID, err = netip.ParseAddr(text)
		return err
	})
	f.StringArrayVar(&d.peers, "peer", nil, "announce to this `PEER` (required, repeatable)")
	f.Func("bgp-listen", "also accept the peers' sessions on `ADDRESS[:PORT]` (default: do not listen)", func(text string) (err error) {
		c.Listen, err = parseEndpoint(text)
		return err
	})
	addAttributeFlags(cmd, &c.Attributes)
	f.StringVar(&d.metrics, "metrics", "", "serve Prometheus /metrics, with no authentication, on `HOST:PORT`")
	d.add(cmd)
	return d
}

func addAttributeFlags(cmd *cobra.Command, a *speaker.Attributes) {
	f := cmd.Flags()
	f.StringArrayVar(&a.Communities, "community", nil, "give every route this `COMMUNITY`: AS:NUMBER, or a name such as no-export (repeatable)")
	f.StringArrayVar(&a.LargeCommunities, "large-community", nil, "give every route this large `COMMUNITY`: AS:NUMBER:NUMBER (repeatable)")
	optional := func(to **uint32) func(string) error {
		return func(text string) error {
			n, err := strconv.ParseUint(text, 10, 32)
			if err != nil {
				return errors.New("give a number from 0 to 4294967295")
			}
			value := uint32(n)
			*to = &value
			return nil
		}
	}
	f.Func("med", "give every route this `NUMBER` as its MED; the lowest wins (default: none)", optional(&a.MED))
	f.Func("local-preference", "give every route this `NUMBER` as its local preference, for peers in our own AS; the highest wins (default 100)", optional(&a.LocalPreference))
}

// run makes the speaker, and calls work until ctx ends.
func (f *daemonFlags) run(ctx context.Context, a *app, evpn bool, work func(context.Context, daemon) error) (err error) {
	_, stop := catchHangups()
	defer stop()
	config := f.config
	for i, text := range f.peers {
		peer, err := parsePeer(text)
		if err != nil {
			return usagef("--peer number %d: %w", i+1, err)
		}
		config.Peers = append(config.Peers, peer)
	}
	if !f.silent && (config.AS == 0 || len(config.Peers) == 0) {
		return usagef("pass --local-as NUMBER, and at least one --peer ADDRESS,as=NUMBER")
	}
	config.EVPN = evpn
	if config.Logger, err = f.logger(a); err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	var s *speaker.Speaker
	if !f.silent {
		if s, err = speaker.New(config); err != nil {
			return &usageError{err}
		}
		defer func() { err = errors.Join(err, s.Close()) }()
		registry.MustRegister(peerCollector{s})
	}
	if f.metrics != "" {
		listener, err := net.Listen("tcp", f.metrics)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --metrics", err)
		}
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
		server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}
		defer server.Close()
		config.Logger.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
		go func() { _ = server.Serve(listener) }() // until Close
	}
	if err = work(ctx, daemon{s, config.Logger, registry}); ctx.Err() != nil {
		config.Logger.Info("shutting down")
		if errors.Is(err, context.Canceled) {
			return nil
		}
	}
	return err
}

// peerCollector asks the speaker at each scrape.
type peerCollector struct{ speaker *speaker.Speaker }

var (
	peerMetric = prometheus.NewDesc("ovnleak_bgp_peer_established", "Whether the session with a peer is up.", []string{"peer", "state"}, nil)
	bfdMetric  = prometheus.NewDesc("ovnleak_bgp_peer_bfd_up", "Whether BFD guards the session with a peer.", []string{"peer"}, nil)
)

func (peerCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- peerMetric
	descs <- bfdMetric
}

func (c peerCollector) Collect(metrics chan<- prometheus.Metric) {
	peers, err := c.speaker.Peers(context.Background())
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(peerMetric, err)
	}
	for _, p := range peers {
		name := cmp.Or(p.Interface, p.Address.String())
		metrics <- prometheus.MustNewConstMetric(peerMetric, prometheus.GaugeValue, oneIf(p.Established), name, p.State)
		metrics <- prometheus.MustNewConstMetric(bfdMetric, prometheus.GaugeValue, oneIf(p.BFDUp), name)
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
