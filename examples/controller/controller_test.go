package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ovnleak/ovnleak/leak"
)

func TestTheWatchRetriesAConflict(t *testing.T) {
	for name, free := range map[string]func(*rig){
		"deleted":  func(r *rig) { r.remove("blue") },
		"moved":    func(r *rig) { r.edit("blue", func(s *Spec) { *s = green }) },
		"vanished": func(r *rig) { r.stripFinalizer("blue"); r.remove("blue") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, leak.Prefixes)
			r.leaked("blue", blue)
			r.start()
			r.create("red", red)
			r.await("red", "False Overlap")
			free(r)
			r.await("red", "True OK")
			r.requireReachable(red)
		})
	}
}

func TestSyncRunsAtStart(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.leaked("blue", blue)
	r.stripFinalizer("blue")
	r.remove("blue")
	r.start()
	r.eventually(func() bool { return r.db.Trace(bgpRouter, vmOf(blue)).Port == "" })
	r.requireWithdrawn(blue)
}

func TestSyncKeepsRunningAndRefreshesStatus(t *testing.T) {
	r := newRig(t, leak.Prefixes)
	r.syncPeriod = 20 * time.Millisecond
	r.leaked("blue", blue)
	r.start()
	for range 2 {
		r.cloud.WipeRoutes(bgpRouter)
		r.eventually(func() bool { return r.db.Trace(bgpRouter, vmOf(blue)).Port == "blue-vm" })
		r.requireReachable(blue)
	}
	r.cloud.DeleteSwitch("blue")
	r.await("blue", "False NoSwitch")
	r.requireWithdrawn(blue)
}

// eventually gives up before retryPeriod, so that the timer cannot pass a test.
func (r *rig) eventually(holds func() bool) {
	r.t.Helper()
	require.Eventually(r.t, holds, retryPeriod*2/3, 5*time.Millisecond)
}

func (r *rig) await(name, ready string) {
	r.t.Helper()
	r.eventually(func() bool { return r.condition(name, conditionReady) == ready })
}

// start runs the controller in a real manager, whose informer follows the fake client.
func (r *rig) start() {
	log.SetLogger(logr.Discard())
	ctx, reuseName := r.t.Context(), true
	changes, err := r.api.Watch(ctx, &LeakedSubnetList{}) // before the list, since the fake cannot resume
	require.NoError(r.t, err)
	follow := listThenWatch{&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list := &LeakedSubnetList{}
			return list, r.api.List(ctx, list)
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return changes, nil },
	}}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(groupVersion.WithKind("LeakedSubnet"), meta.RESTScopeRoot)
	offline := &rest.Config{Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("there is no API server")
	}}

	mgr, err := manager.New(offline, manager.Options{
		Scheme:         r.api.Scheme(),
		Metrics:        metrics.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: &reuseName},
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil },
		Cache: cache.Options{NewInformer: func(_ toolscache.ListerWatcher, o runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return toolscache.NewSharedIndexInformer(follow, o, resync, indexers)
		}},
	})
	require.NoError(r.t, err)
	require.NoError(r.t, r.addTo(mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	r.t.Cleanup(func() { assert.NoError(r.t, <-stopped) })
}

// listThenWatch tells the informer that the fake cannot stream a list.
type listThenWatch struct{ *toolscache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }
