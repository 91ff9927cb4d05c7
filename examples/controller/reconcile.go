package main

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// retryPeriod is for refusals that can end in OVN, where we watch nothing.
const retryPeriod = 30 * time.Second

// Reconcile makes one resource's leak match it, and reports what is leaked.
func (c *controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	o, err := c.get(ctx, req.Name)
	if err == nil && o != nil && !o.deleting() && controllerutil.AddFinalizer(o, finalizer) {
		err = c.client.Update(ctx, o)
	}
	if err != nil {
		return reconcile.Result{}, err
	}

	o, result, err := c.converge(ctx, req.Name, o)
	if o == nil {
		if len(result.Removed) > 0 {
			c.wakeAll() // it went without its finalizer, so the watch fired too early
		}
		return reconcile.Result{}, err
	}
	seen := c.observe(ctx, o)
	if o.deleting() && err == nil {
		// Teardown also succeeds on a record that cannot be read, and in the wrong database.
		if err = errors.Join(seen.err, c.leaks.Ping(ctx)); err == nil {
			return reconcile.Result{}, c.release(ctx, o)
		}
	}
	if status := statusOf(o, err, result.Warnings, seen); !equality.Semantic.DeepEqual(status, o.Status) {
		o.Status = status
		if err := c.client.Status().Update(ctx, o); err != nil {
			return reconcile.Result{}, err
		}
	}
	if seen.err != nil {
		return reconcile.Result{}, seen.err
	}
	return retry(err)
}

// converge returns the resource as it last read it, so that the status is about
// the generation that was acted on.
func (c *controller) converge(ctx context.Context, name string, o *LeakedSubnet) (*LeakedSubnet, lifecycle.Result, error) {
	if o != nil && !o.deleting() && !c.configured.Load() {
		// Without this, a leak that beat the first sync would be made in hosts mode.
		if err := c.configure(ctx); err != nil {
			return o, lifecycle.Result{}, err
		}
	}
	result, err := c.leaks.Reconcile(ctx, subnetID(name), func(ctx context.Context) (leak.Subnet, bool, error) {
		fresh, err := c.get(ctx, name)
		if err != nil {
			return leak.Subnet{}, false, err
		}
		if o = fresh; o == nil || o.deleting() {
			return leak.Subnet{}, false, nil
		}
		s, err := o.subnet()
		return s, true, err
	})
	return o, result, err
}

// observe asks what is leaked, which an error does not tell: a refusal keeps
// the old leak, and a write without an answer may have committed.
func (c *controller) observe(ctx context.Context, o *LeakedSubnet) (seen observation) {
	seen.leak, seen.leaked, seen.err = c.leaks.Lookup(ctx, subnetID(o.Name))
	if seen.err == nil && !seen.leaked && o.Status.CIDR != "" && !o.deleting() {
		// It ended with its switch, but its route is advertised until a repair.
		_, seen.err = c.leaks.Repair(ctx)
	}
	return seen
}

// get returns nil for a resource that is gone.
func (c *controller) get(ctx context.Context, name string) (*LeakedSubnet, error) {
	var o LeakedSubnet
	if err := c.live.Get(ctx, client.ObjectKey{Name: name}, &o); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &o, nil
}

func (c *controller) release(ctx context.Context, o *LeakedSubnet) error {
	if !controllerutil.RemoveFinalizer(o, finalizer) {
		return nil
	}
	return client.IgnoreNotFound(c.client.Update(ctx, o))
}

// retry says when to try again, by the class of the error.
func retry(err error) (reconcile.Result, error) {
	switch {
	case errors.Is(err, leak.ErrInvalid):
		return reconcile.Result{}, reconcile.TerminalError(err) // only an edit can help
	case errors.Is(err, leak.ErrConflict), errors.Is(err, leak.ErrNotReady):
		return reconcile.Result{RequeueAfter: retryPeriod}, nil
	}
	return reconcile.Result{}, err // with backoff, if there is one
}
