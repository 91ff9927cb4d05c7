// Package server is the machinery of "ovnleak serve": the REST API and the
// follower on one Northbound connection, with health checks and metrics.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ovnleak/ovnleak/internal/watch"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovsclient"
)

const (
	headerTimeout = 10 * time.Second
	readTimeout   = 30 * time.Second // for a whole request
	writeTimeout  = 30 * time.Second // beyond the time that its work may take
	idleTimeout   = 2 * time.Minute
	drainTimeout  = 10 * time.Second // for the requests under way at shutdown
	maxHeader     = 64 << 10
)

// Config is what to serve. Every field is required, but Timeout may be zero.
type Config struct {
	Northbound ovsclient.Options
	Manager    lifecycle.Config
	Listen     Endpoint
	Token      string
	Timeout    time.Duration // for the work of one request; zero is no limit
	Logger     *slog.Logger

	// Advise adds to a refusal the command that lifts it, and returns any other
	// error as it is.
	Advise func(context.Context, lifecycle.Transactor, *lifecycle.Manager, error) error
}

// Run serves until ctx ends, lets the requests under way finish, and returns
// nil. It needs no database to start, and outlives the loss of one.
func Run(ctx context.Context, cfg Config) error {
	log := cfg.Logger
	cfg.Northbound.Reconnect, cfg.Northbound.Logger = true, log
	nb, err := ovsclient.Dial(ctx, cfg.Northbound)
	if err != nil {
		return err
	}
	defer nb.Close()

	health := &health{connected: nb.Connected}
	metrics := newMetrics(health)
	cfg.Manager.Logger, cfg.Manager.Observe = log, metrics.observeCall
	manager, err := lifecycle.New(nb, cfg.Manager)
	if err != nil {
		return err
	}
	api, err := newAPI(cfg, nb, manager)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", metrics.instrument(limit(cfg.Timeout, logRequests(log, api))))
	mux.HandleFunc("GET /healthz", serveLive)
	mux.HandleFunc("GET /readyz", health.serveReady)
	mux.Handle("GET /metrics", metrics.handler())

	listener, err := net.ListenTCP("tcp", cfg.Listen.addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	wake, err := watch.Func(nb, log)(ctx, watch.Selects(neutron.Watched())...)
	if err != nil {
		return err
	}
	follower := neutron.NewFollower(nb, manager, neutron.FollowerConfig{
		Wake: wake, Logger: log,
		Observe: func(pass neutron.Pass, err error) {
			metrics.observePass(pass, err)
			health.observePass(err)
		},
	})
	following.Go(func() { _ = follower.Run(ctx) }) // it returns only ctx's error

	return serve(ctx, cfg, listener, mux)
}

func serve(ctx context.Context, cfg Config, listener net.Listener, handler http.Handler) error {
	srv := &http.Server{
		Handler:           handler,
		TLSConfig:         cfg.Listen.tls,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeader,
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
	}
	defer srv.Close()
	if cfg.Timeout > 0 {
		srv.WriteTimeout = cfg.Timeout + writeTimeout
	}
	scheme, accept := "http", srv.Serve
	if srv.TLSConfig != nil {
		scheme, accept = "https", func(l net.Listener) error { return srv.ServeTLS(l, "", "") }
	}
	cfg.Logger.Info("listening", "url", scheme+"://"+listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- accept(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	cfg.Logger.Info("shutting down")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := srv.Shutdown(drain); errors.Is(err, context.DeadlineExceeded) {
		cfg.Logger.Warn("cutting off unfinished requests", "after", drainTimeout)
	}
	return nil
}
