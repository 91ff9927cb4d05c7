package main

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Reconcile brings a resource's finalizer and status up to date with the latest
// report. It needs no timer, since every report calls it again.
func (c *controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var o LeakedSubnet
	err := c.client.Get(ctx, req.NamespacedName, &o)
	if err == nil {
		err = c.update(ctx, &o, c.latest.Load())
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		err = nil // the watch will bring whatever replaced it
	}
	return reconcile.Result{}, err
}

func (c *controller) update(ctx context.Context, o *LeakedSubnet, r *report) error {
	switch {
	case !o.deleting() && controllerutil.AddFinalizer(o, finalizer):
		return c.client.Update(ctx, o)
	case r == nil, r.passErr == nil && !r.actedOn[o.intent()]:
		return nil // the pass for this version is on its way
	case o.deleting() && r.ended(o) && controllerutil.RemoveFinalizer(o, finalizer):
		return c.client.Update(ctx, o)
	}
	status := r.status(o)
	if equality.Semantic.DeepEqual(status, o.Status) {
		return nil
	}
	o.Status = status
	return c.client.Status().Update(ctx, o)
}
