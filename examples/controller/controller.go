package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ovnleak/ovnleak/lifecycle"
)

// controller is two loops, each of which writes to one side.
//
// The library's Run writes to OVN. It makes a pass when a resource changes, or a
// row that a leak depends on, and each pass ends in a report. See run.go.
//
// Reconcile writes to Kubernetes. It adds a resource's finalizer, copies the latest
// report into its status, and removes the finalizer once the leak has ended. It
// never calls OVN, so a slow status update cannot hold up a repair.
type controller struct {
	client     client.Client // reads from the cache
	live       client.Reader // reads from the API server, which decides what is leaked
	leaks      *lifecycle.Manager
	syncPeriod time.Duration

	wake     chan struct{}           // starts a pass
	reported chan event.GenericEvent // reconciles every resource
	latest   atomic.Pointer[report]  // nil until the first pass
}

// addTo adds both loops to a manager, which runs them only while it is the leader.
func (c *controller) addTo(mgr manager.Manager) error {
	c.wake, c.reported = make(chan struct{}, 1), make(chan event.GenericEvent, 1)
	startPass := func(context.Context, client.Object) []reconcile.Request {
		offer(c.wake, struct{}{})
		return nil
	}
	return errors.Join(
		mgr.Add(manager.RunnableFunc(c.run)),
		builder.ControllerManagedBy(mgr).
			For(&LeakedSubnet{}).
			Watches(&LeakedSubnet{}, handler.EnqueueRequestsFromMapFunc(startPass), builder.WithPredicates(intentChanged)).
			WatchesRawSource(source.Channel(c.reported, handler.EnqueueRequestsFromMapFunc(c.everyResource))).
			Complete(c),
	)
}

// intentChanged ignores status updates, so that a report does not start another pass.
var intentChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return e.ObjectOld.(*LeakedSubnet).intent() != e.ObjectNew.(*LeakedSubnet).intent()
}}

func (c *controller) everyResource(ctx context.Context, _ client.Object) (requests []reconcile.Request) {
	var list LeakedSubnetList
	if err := c.client.List(ctx, &list); err != nil {
		log.FromContext(ctx).Error(err, "listing resources; their status waits for the next pass")
	}
	for _, o := range list.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&o)})
	}
	return requests
}

// offer sends a signal, unless one is already waiting.
func offer[T any](signals chan<- T, signal T) {
	select {
	case signals <- signal:
	default:
	}
}
