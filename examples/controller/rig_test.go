package main

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

const bgpRouter = lifecycle.DefaultRouter

// Blue and red are two tenants with the same range.
var (
	blue  = Spec{CIDR: "10.0.1.0/24", Switch: "blue", Router: "r1", Gateways: []string{"203.0.113.10"}}
	red   = Spec{CIDR: "10.0.1.0/24", Switch: "red", Router: "r2", Gateways: []string{"203.0.113.20"}}
	green = Spec{CIDR: "10.0.2.0/24", Switch: "green", Router: "r1", Gateways: []string{"203.0.113.10"}}
)

// rig is a controller between a fake cluster and a fake cloud.
type rig struct {
	*controller
	t     *testing.T
	api   client.WithWatch
	db    *ovnfake.DB
	cloud *ovnfake.Cloud
}

func newRig(t *testing.T, mode leak.Advertise) *rig {
	db := ovnfake.New()
	cloud := ovnfake.NewCloud(t, db)
	cloud.BGPRouter(bgpRouter, "203.0.113.1/24")
	cloud.Router("r1", "203.0.113.10/24")
	cloud.Router("r2", "203.0.113.20/24")
	for _, s := range []Spec{blue, red, green} {
		cloud.Switch(s.Switch)
		cloud.Attach(s.Router, s.Switch, netip.PrefixFrom(vmOf(s).Prev(), 24).String())
		cloud.Port(s.Switch, s.Switch+"-vm", vmOf(s).String())
	}
	leaks, err := lifecycle.New(db, lifecycle.Config{Owner: owner})
	require.NoError(t, err)
	api := fake.NewClientBuilder().WithScheme(newScheme()).WithStatusSubresource(&LeakedSubnet{}).Build()
	return &rig{&controller{client: api, live: api, leaks: leaks, advertise: mode, syncPeriod: time.Hour}, t, api, db, cloud}
}

func inBothModes(t *testing.T, test func(*testing.T, *rig)) {
	for _, mode := range []leak.Advertise{leak.Hosts, leak.Prefixes} {
		t.Run(mode.String(), func(t *testing.T) { test(t, newRig(t, mode)) })
	}
}

func vmOf(s Spec) netip.Addr { return netip.MustParsePrefix(s.CIDR).Addr().Next().Next() }

func (r *rig) create(name string, spec Spec) {
	o := &LeakedSubnet{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1}, Spec: spec}
	require.NoError(r.t, r.api.Create(r.t.Context(), o.DeepCopy()))
}

// leaked creates a resource, and sees it through.
func (r *rig) leaked(name string, spec Spec) {
	r.t.Helper()
	r.create(name, spec)
	r.settle(name)
	r.requireReachable(spec)
}

// object returns nil for a resource that is gone.
func (r *rig) object(name string) *LeakedSubnet {
	o, err := r.get(r.t.Context(), name)
	require.NoError(r.t, err)
	return o
}

// edit counts the generation, which the fake client does not.
func (r *rig) edit(name string, change func(*Spec)) {
	o := r.object(name)
	change(&o.Spec)
	o.Generation++
	require.NoError(r.t, r.api.Update(r.t.Context(), o))
}

func (r *rig) remove(name string) {
	require.NoError(r.t, r.api.Delete(r.t.Context(), r.object(name)))
}

func (r *rig) stripFinalizer(name string) {
	require.NoError(r.t, r.release(r.t.Context(), r.object(name)))
}

func (r *rig) step(name string) (reconcile.Result, error) {
	return r.Reconcile(r.t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
}

// settle reconciles once, and wants no retry.
func (r *rig) settle(name string) {
	r.t.Helper()
	result, err := r.step(name)
	require.NoError(r.t, err)
	require.Zero(r.t, result)
}

// postpone reconciles once, and wants a retry by the timer.
func (r *rig) postpone(name string) {
	r.t.Helper()
	result, err := r.step(name)
	require.NoError(r.t, err)
	require.Equal(r.t, retryPeriod, result.RequeueAfter)
}

// condition returns its status and reason, such as "False Overlap".
func (r *rig) condition(name, kind string) string {
	c := meta.FindStatusCondition(r.object(name).Status.Conditions, kind)
	if c == nil {
		return ""
	}
	return string(c.Status) + " " + c.Reason
}

func (r *rig) requireStatus(name, ready, leaked, cidr string) {
	r.t.Helper()
	o := r.object(name)
	require.Equal(r.t, []string{ready, leaked, cidr},
		[]string{r.condition(name, conditionReady), r.condition(name, conditionLeaked), o.Status.CIDR}, "%+v", o.Status)
	require.Equal(r.t, o.Generation, o.Status.ObservedGeneration)
	for _, c := range o.Status.Conditions {
		require.Equal(r.t, o.Generation, c.ObservedGeneration)
	}
}

// requireReachable asks both questions: does the fabric hear of the VM, and
// does a packet get there?
func (r *rig) requireReachable(s Spec) {
	r.t.Helper()
	route := netip.MustParsePrefix(s.CIDR)
	if r.advertise == leak.Hosts {
		route = netip.PrefixFrom(vmOf(s), 32)
	}
	require.Contains(r.t, r.db.Routes(bgpRouter), route)
	path := r.db.Trace(bgpRouter, vmOf(s))
	require.Equal(r.t, s.Switch+"-vm", path.Port, "%v", path)
}

func (r *rig) requireWithdrawn(s Spec) {
	r.t.Helper()
	for _, route := range r.db.Routes(bgpRouter) {
		require.False(r.t, route.Contains(vmOf(s)), "the fabric hears %v", route)
	}
	path := r.db.Trace(bgpRouter, vmOf(s))
	require.Equal(r.t, []string{bgpRouter}, path.Hops, "%v", path)
}
