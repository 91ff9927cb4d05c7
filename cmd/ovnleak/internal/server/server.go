// Package server is the machinery of "ovnleak serve": the REST API and the
// follower on one Northbound connection, with audits, health checks and metrics.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/ovnleak/ovnleak/cmd/ovnleak/internal/statefile"
	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/live"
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

// Config is what to serve. Every field is required, but for Southbound, Timeout, StateFile,
// Reloads and Hangups.
type Config struct {
	Northbound ovsclient.Options
	Southbound ovsclient.Options // without an address, only the Northbound database is audited
	Manager    lifecycle.Config
	Listen     Endpoint
	Token      func() string // the administrator's token as it is now; see [Load]
	OpenStack  *OpenStack    // if set, the server is a proxy for it, and needs no Token
	Timeout    time.Duration // for the work of one request; zero is no limit
	Logger     *slog.Logger
	StateFile  string // see [Config.LoadStateFile]
	saved      *engine.Kept

	// Reloads are run whenever Hangups delivers a signal.
	Reloads Reloads
	Hangups <-chan os.Signal

	// Advise adds to a refusal the command that lifts it, and returns any other
	// error as it is.
	Advise func(context.Context, lifecycle.Transactor, *lifecycle.Manager, error) error
}

// LoadStateFile reads the copy of the ledger that an earlier run has left, if any, and
// checks that this run can replace it.
func (c *Config) LoadStateFile() (err error) {
	if c.StateFile == "" {
		return nil
	}
	if c.saved, err = c.stateFile().Load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.stateFile().CheckWritable()
}

func (c *Config) stateFile() statefile.File {
	return statefile.File{Path: c.StateFile, Router: c.Manager.Router}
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
	if cfg.StateFile != "" {
		engine.Of(manager).Keep(cfg.stateFile(), cfg.saved)
	}
	defer engine.Of(manager).Follow(live.VMAddresses)() // from the first request, and until the last
	var sb *ovsclient.Conn
	if cfg.Southbound.Address != "" {
		cfg.Southbound.Reconnect, cfg.Southbound.Logger = true, log
		if sb, err = ovsclient.Dial(ctx, cfg.Southbound); err != nil {
			return fmt.Errorf("--sb: %w", err)
		}
		defer sb.Close()
	}
	// The follower outlasts the requests under way, since it keeps the ledger for them.
	followCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	writeCtx, stopWriting := context.WithCancel(followCtx)
	defer stopWriting()
	api, err := newAPI(ctx, cfg, manager, func() {
		health.superseded.Store(true)
		stopWriting()
	})
	if err != nil {
		return err
	}
	handler := route(metrics.instrument(logRequests(log, api)), map[string]http.Handler{
		"/healthz": http.HandlerFunc(serveLive), "/readyz": http.HandlerFunc(health.serveReady), "/metrics": metrics.handler(),
	})

	listener, err := net.ListenTCP("tcp", cfg.Listen.addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	var following sync.WaitGroup
	defer following.Wait()
	defer stop() // before that wait
	follower := neutron.NewFollower(nb, manager, neutron.FollowerConfig{
		Logger: log,
		Observe: func(pass neutron.Pass, err error) {
			metrics.observePass(pass, err)
			health.observePass(err)
		},
	})
	following.Go(func() { _ = follower.Run(writeCtx) }) // it returns only that context's error
	following.Go(func() { health.probe(followCtx, nb) })
	following.Go(func() { cfg.reloadOnHangup(followCtx) })
	auditors := []*auditor{northboundAuditor(manager, nb)}
	if sb != nil {
		auditors = append(auditors, southboundAuditor(followCtx, manager, sb, cfg.Southbound.Logger))
	}
	board := newBoard(metrics.registry, log)
	for _, a := range auditors {
		a.export(metrics.registry)
		following.Go(func() { a.run(followCtx, board, log) })
	}

	return serve(ctx, cfg, listener, handler)
}

// route serves the server's own pages, and gives every other request to the API. Unlike an
// [http.ServeMux] it cleans no path, since Neutron must see what the client sent.
func route(api http.Handler, pages map[string]http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if page := pages[r.URL.Path]; page != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
			page.ServeHTTP(w, r)
		} else {
			api.ServeHTTP(w, r)
		}
	})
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
	if cfg.Timeout > 0 && cfg.OpenStack == nil { // Neutron may take as long as it likes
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
