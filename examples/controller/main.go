// Controller is a Kubernetes operator that leaks a subnet for each LeakedSubnet
// resource. Start reading at controller.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// owner marks the leaks that we may end, and names our lease.
const owner = "ovnleak-controller"

func main() {
	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(signals.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	address := flag.String("nb", os.Getenv("OVN_NB_DB"), "the Northbound database: unix:PATH or tcp:HOST:PORT, with commas between a cluster's members")
	router := flag.String("router", lifecycle.DefaultRouter, "the BGP router's name")
	namespace := flag.String("lease-namespace", "ovnleak", "the namespace of the leader's lease")
	syncPeriod := flag.Duration("sync-period", 30*time.Second, "the time between passes when nothing changes")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see --help", flag.Arg(0))
	case *address == "":
		return errors.New("no Northbound database; pass --nb or set $OVN_NB_DB")
	case *syncPeriod <= 0:
		return fmt.Errorf("--sync-period is %v; give a positive time, such as 30s", *syncPeriod)
	}

	nb, err := ovsclient.Dial(ctx, ovsclient.Options{Address: *address, Reconnect: true, Logger: slog.Default()})
	if err != nil {
		return err
	}
	defer nb.Close()
	leaks, err := lifecycle.New(nb, lifecycle.Config{Router: *router, Owner: owner, Logger: slog.Default()})
	if err != nil {
		return err
	}

	cluster, err := config.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster (outside one, pass --kubeconfig): %w", err)
	}
	mgr, err := manager.New(cluster, manager.Options{
		Scheme:                        newScheme(),
		Metrics:                       metrics.Options{BindAddress: "0"},
		LeaderElection:                true,
		LeaderElectionID:              owner,
		LeaderElectionNamespace:       *namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	c := &controller{client: mgr.GetClient(), live: mgr.GetAPIReader(), leaks: leaks, syncPeriod: *syncPeriod}
	if err := c.addTo(mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
