package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const (
	bgpRouter  = lifecycle.DefaultRouter
	syncPeriod = 30 * time.Second
)

var errReset = errors.New("connection reset")

// Blue and red are two tenants with the same range.
var (
	blue  = Spec{CIDR: "10.0.1.0/24", Switch: "blue", Router: "r1", Gateways: []string{"203.0.113.10"}}
	red   = Spec{CIDR: "10.0.1.0/24", Switch: "red", Router: "r2", Gateways: []string{"203.0.113.20"}}
	green = Spec{CIDR: "10.0.2.0/24", Switch: "green", Router: "r1", Gateways: []string{"203.0.113.10"}}
)

// buildCloud gives each tenant a switch with one VM, behind a router.
func buildCloud(t *testing.T, nb lifecycle.Transactor, mode leak.Advertise) (_ *ovnfake.Cloud, operator *lifecycle.Manager) {
	cloud := ovnfake.NewCloud(t, nb)
	cloud.BGPRouter(bgpRouter, "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24")
	cloud.Router("r2", "203.0.113.20/24")
	for _, s := range []Spec{blue, red, green} {
		addNetwork(cloud, s)
	}
	operator, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	_, err = operator.Configure(t.Context(), func(s *leak.Settings) { s.Advertise = mode })
	require.NoError(t, err)
	return cloud, operator
}

func addNetwork(cloud *ovnfake.Cloud, s Spec) {
	cloud.Switch(s.Switch)
	cloud.Attach(s.Router, s.Switch, netip.PrefixFrom(vmOf(s).Prev(), 24).String())
	cloud.Port(s.Switch, s.Switch+"-vm", vmOf(s).String())
}

func vmOf(s Spec) netip.Addr { return netip.MustParsePrefix(s.CIDR).Addr().Next().Next() }

// summary returns a condition's status and reason, such as "False Overlap".
func summary(o *LeakedSubnet, kind string) string {
	c := meta.FindStatusCondition(o.Status.Conditions, kind)
	if c == nil {
		return ""
	}
	return string(c.Status) + " " + c.Reason
}

// rig is a running controller between a fake cluster and a fake cloud.
//
// It runs on synctest's clock, which moves only in [rig.advance]. Each check waits
// until every goroutine is blocked. So whatever a test sees without advancing the
// clock took no timer, poll or backoff.
type rig struct {
	t        *testing.T
	mode     leak.Advertise
	api      client.WithWatch
	db       *ovnfake.DB
	cloud    *ovnfake.Cloud
	operator *lifecycle.Manager // has an owner of its own
	stop     func()

	// The controller gets these when it starts.
	nb     *flakyDB
	faults interceptor.Funcs
}

// flakyDB is a database that can be put out of reach, or made to fail every write.
type flakyDB struct {
	*ovnfake.DB
	down, readOnly atomic.Bool
}

func (db *flakyDB) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	writes := slices.ContainsFunc(ops, func(op ovsdb.Operation) bool { return op.Op == ovsdb.OperationMutate })
	if db.down.Load() || writes && db.readOnly.Load() {
		return nil, errReset
	}
	return db.DB.Transact(ctx, ops...)
}

func inMode(t *testing.T, mode leak.Advertise, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, mode: mode, db: ovnfake.New()}
		r.nb = &flakyDB{DB: r.db}
		r.cloud, r.operator = buildCloud(t, r.db, mode)
		r.api = fake.NewClientBuilder().WithScheme(newScheme()).WithStatusSubresource(&LeakedSubnet{}).Build()
		r.start()
		test(t, r)
	})
}

func inBothModes(t *testing.T, test func(*testing.T, *rig)) {
	for _, mode := range []leak.Advertise{leak.Hosts, leak.Prefixes} {
		t.Run(mode.String(), func(t *testing.T) { inMode(t, mode, test) })
	}
}

// start runs the controller in a real manager, whose informer follows the fake client.
func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	reuseName := true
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
	leaks, err := lifecycle.New(r.nb, lifecycle.Config{Owner: owner})
	require.NoError(r.t, err)
	api := interceptor.NewClient(r.api, r.faults)
	c := &controller{client: api, live: api, leaks: leaks, syncPeriod: syncPeriod}
	require.NoError(r.t, c.addTo(mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(r.t, <-stopped)
	})
	r.t.Cleanup(r.stop)
	r.advance(time.Second) // the manager polls for its cache to fill
}

// listThenWatch tells the informer that the fake cannot stream a list.
type listThenWatch struct{ *toolscache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// advance moves the fake clock, and lets the controller do all that falls due.
func (r *rig) advance(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// create sets the UID and the generation, which the fake client does not.
func (r *rig) create(name string, spec Spec) {
	o := &LeakedSubnet{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uuid.NewUUID(), Generation: 1}, Spec: spec}
	require.NoError(r.t, r.api.Create(r.t.Context(), o.DeepCopy()))
	synctest.Wait()
}

// leaked creates a resource, and sees it through.
func (r *rig) leaked(name string, spec Spec) {
	r.t.Helper()
	r.create(name, spec)
	r.requireWorking(name, spec)
}

// object returns nil for a resource that is gone.
func (r *rig) object(name string) *LeakedSubnet {
	synctest.Wait()
	var o LeakedSubnet
	if err := r.api.Get(r.t.Context(), client.ObjectKey{Name: name}, &o); err != nil {
		require.NoError(r.t, client.IgnoreNotFound(err))
		return nil
	}
	return &o
}

func (r *rig) edit(name string, change func(*Spec)) {
	o := r.object(name)
	change(&o.Spec)
	o.Generation++
	require.NoError(r.t, r.api.Update(r.t.Context(), o))
}

func (r *rig) remove(name string) {
	require.NoError(r.t, r.api.Delete(r.t.Context(), r.object(name)))
}

func (r *rig) setFinalizers(name string, finalizers ...string) {
	o := r.object(name)
	o.Finalizers = finalizers
	require.NoError(r.t, r.api.Update(r.t.Context(), o))
}

func (r *rig) transact(op ovsdb.Operation) {
	results, err := r.db.Transact(r.t.Context(), op)
	require.NoError(r.t, err)
	require.Equal(r.t, []ovsdb.OperationResult{{Count: 1}}, results)
}

func (r *rig) setRouter(name, column string, value any) {
	named := []ovsdb.Condition{ovsdb.NewCondition("name", ovsdb.ConditionEqual, name)}
	r.transact(ovsdb.Operation{Op: ovsdb.OperationUpdate, Table: "Logical_Router", Where: named, Row: ovsdb.Row{column: value}})
}

func (r *rig) deleteLedger() {
	all := []ovsdb.Condition{ovsdb.NewCondition("name", ovsdb.ConditionNotEqual, "")}
	r.transact(ovsdb.Operation{Op: ovsdb.OperationDelete, Table: "Address_Set", Where: all})
}

func (r *rig) requireStatus(name, ready, leaked, cidr string) {
	r.t.Helper()
	o := r.object(name)
	require.NotNil(r.t, o, "the resource is gone")
	require.Equal(r.t, []string{ready, leaked, cidr},
		[]string{summary(o, conditionReady), summary(o, conditionLeaked), o.Status.CIDR}, "%+v", o.Status)
	require.Equal(r.t, o.Generation, o.Status.ObservedGeneration)
	for _, c := range o.Status.Conditions {
		require.Equal(r.t, o.Generation, c.ObservedGeneration)
	}
}

// requireWorking wants a resource to say that all is well, and to be right.
func (r *rig) requireWorking(name string, s Spec) {
	r.t.Helper()
	r.requireStatus(name, "True OK", "True Present", s.CIDR)
	r.requireReachable(s)
}

// requireReachable asks both questions: does the fabric hear of the VM, and
// does a packet get there?
func (r *rig) requireReachable(s Spec) {
	r.t.Helper()
	synctest.Wait()
	route := netip.MustParsePrefix(s.CIDR)
	if r.mode == leak.Hosts {
		route = netip.PrefixFrom(vmOf(s), 32)
	}
	require.Contains(r.t, r.db.Routes(bgpRouter), route)
	path := r.db.Trace(bgpRouter, vmOf(s))
	require.Equal(r.t, s.Switch+"-vm", path.Port, "%v", path)
}

func (r *rig) requireWithdrawn(s Spec) {
	r.t.Helper()
	synctest.Wait()
	for _, route := range r.db.Routes(bgpRouter) {
		require.False(r.t, route.Contains(vmOf(s)), "the fabric hears %v", route)
	}
	path := r.db.Trace(bgpRouter, vmOf(s))
	require.Equal(r.t, []string{bgpRouter}, path.Hops, "%v", path)
}
