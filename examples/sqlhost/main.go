// Sqlhost is a Neutron-like API server that keeps leak_routes in SQLite. It
// decides inside its SQL transaction, and writes to OVN after the commit.
//
// Read plugin.go first, and then store.go. README.md has a walk-through.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/topology"
)

type config struct {
	northbound, token, path string
	listen                  netip.AddrPort
	interval                time.Duration
	base                    topology.Base
	settings                leak.Settings
}

func main() {
	cfg := config{northbound: os.Getenv("OVN_NB_DB"), token: os.Getenv("SQLHOST_TOKEN")}
	flag.StringVar(&cfg.path, "db", "sqlhost.db", "the SQLite `file`, which is created if missing")
	flag.TextVar(&cfg.listen, "listen", netip.MustParseAddrPort("127.0.0.1:9696"), "a loopback `address` and port")
	flag.DurationVar(&cfg.interval, "sync", time.Minute, "the time between syncs of OVN with SQL")
	flag.TextVar(&cfg.settings.Advertise, "advertise", leak.Hosts, "the `mode`: hosts or prefixes")
	flag.StringVar(&cfg.base.PhysicalNetwork, "physical-network", "physnet1", "the provider network's `name`")
	flag.Func("address", "the BGP router's `address` on the provider network, like 203.0.113.1/24; one for each family", func(s string) error {
		p, err := netip.ParsePrefix(s)
		cfg.base.Addresses = append(cfg.base.Addresses, p)
		return err
	})
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, cfg)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sqlhost:", err)
		os.Exit(1)
	}
}

func (cfg config) validate() error {
	switch {
	case cfg.token == "":
		return errors.New("there is no token; set $SQLHOST_TOKEN to a secret that clients send as X-Auth-Token")
	case cfg.northbound == "":
		return errors.New("there is no Northbound database; set $OVN_NB_DB to its address")
	case len(cfg.base.Addresses) == 0:
		return errors.New("the BGP router has no address; give -address, like 203.0.113.1/24")
	case !cfg.listen.Addr().IsLoopback():
		return fmt.Errorf("on %v the token would cross the network in the clear; give -listen a loopback address", cfg.listen)
	case cfg.interval <= 0:
		return errors.New("-sync must be positive, like 1m")
	}
	return nil
}

func run(ctx context.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	nb, err := connect(ctx, cfg.northbound)
	if err != nil {
		return fmt.Errorf("connecting to $OVN_NB_DB: %w", err)
	}
	defer nb.Close()
	db, err := openDatabase(ctx, cfg.path)
	if err != nil {
		return err
	}
	defer db.pool.Close()
	p, err := start(ctx, cfg, db, nb)
	if err != nil {
		return err
	}
	return serve(ctx, cfg, p)
}

// start returns a plugin, once it has made up for whatever OVN has missed.
func start(ctx context.Context, cfg config, db *database, nb lifecycle.Transactor) (*plugin, error) {
	log := slog.Default()
	m, err := lifecycle.New(nb, lifecycle.Config{Owner: owner, Logger: log})
	if err != nil {
		return nil, err
	}
	p := &plugin{db: db, ovn: m, base: cfg.base, settings: cfg.settings, log: log}
	return p, p.heal(ctx)
}

// serve answers requests and heals until ctx is done, and lets both finish.
func serve(ctx context.Context, cfg config, p *plugin) error {
	handler, err := newHandler(p, cfg.token)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cfg.listen.String())
	if err != nil {
		return err
	}
	p.log.Info("listening", "address", listener.Addr())
	server := &http.Server{Handler: handler, ReadTimeout: time.Minute}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() {
		p.keepHealing(ctx, time.Tick(cfg.interval))
		_ = server.Shutdown(context.WithoutCancel(ctx)) // at worst, the listener did not close
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func connect(ctx context.Context, address string) (client.Client, error) {
	empty, err := model.NewClientDBModel("OVN_Northbound", nil)
	if err != nil {
		return nil, err
	}
	forever := backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0)) // libovsdb panics if it gives up
	nb, err := client.NewOVSDBClient(empty, client.WithEndpoint(address), client.WithLeaderOnly(true), client.WithReconnect(ovnTimeout, forever))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ovnTimeout)
	defer cancel()
	return nb, nb.Connect(ctx)
}
