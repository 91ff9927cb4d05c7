package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// controller reconciles each resource, and as a Runnable syncs them all.
type controller struct {
	client client.Client // reads from the cache, which only chooses what to reconcile
	live   client.Reader // reads from the API server, which decides what is leaked
	leaks  *lifecycle.Manager

	advertise  leak.Advertise
	syncPeriod time.Duration

	configured atomic.Bool             // the router is in the advertise mode
	wake       chan event.GenericEvent // reconciles every resource
}

func (c *controller) addTo(mgr manager.Manager) error {
	c.wake = make(chan event.GenericEvent, 1)
	return errors.Join(mgr.Add(c), builder.ControllerManagedBy(mgr).
		For(&LeakedSubnet{}, builder.WithPredicates(intentChanged)).
		Watches(&LeakedSubnet{}, c.enqueue(inConflict), builder.WithPredicates(rangeFreed)).
		WatchesRawSource(source.Channel(c.wake, c.enqueue(func(*LeakedSubnet) bool { return true }))).
		Complete(c))
}

// intentChanged ignores our own writes, which would cut every backoff short.
var intentChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*LeakedSubnet), e.ObjectNew.(*LeakedSubnet)
	return before.UID != after.UID || before.Generation != after.Generation || before.deleting() != after.deleting()
}}

// rangeFreed passes a resource that has gone, or whose leak has ended or moved.
var rangeFreed = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*LeakedSubnet), e.ObjectNew.(*LeakedSubnet)
		return before.Status.CIDR != "" && before.Status.CIDR != after.Status.CIDR
	},
}

func inConflict(o *LeakedSubnet) bool {
	ready := meta.FindStatusCondition(o.Status.Conditions, conditionReady)
	return ready != nil && ready.Reason == leak.Reason(leak.ErrOverlap)
}

// enqueue answers any event with the resources that match.
func (c *controller) enqueue(match func(*LeakedSubnet) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) (requests []reconcile.Request) {
		var list LeakedSubnetList
		if err := c.client.List(ctx, &list); err != nil {
			log.FromContext(ctx).Error(err, "listing resources; they wait for the next sync")
		}
		for _, o := range list.Items {
			if match(&o) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&o)})
			}
		}
		return requests
	})
}

func (c *controller) wakeAll() {
	select {
	case c.wake <- event.GenericEvent{Object: &LeakedSubnet{}}:
	default: // one is already on its way
	}
}
