package main

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ovnleak/ovnleak/leak"
)

// NeedLeaderElection keeps the sync to the leader. A second writer would be
// safe, but only the leader reconciles what a sync wakes.
func (c *controller) NeedLeaderElection() bool { return true }

// Start syncs at once, and then every period, until ctx is done.
func (c *controller) Start(ctx context.Context) error {
	for {
		wait := c.syncPeriod
		if err := c.sync(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "sync failed")
			wait = min(wait, retryPeriod)
		}
		c.wakeAll() // even after a failure, any status may be out of date
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// sync ends the leaks that have no resource, and restores the rows of the rest.
// It leaves the reporting of refusals to Reconcile, the one writer of status.
func (c *controller) sync(ctx context.Context) error {
	unconfigured := c.configure(ctx)
	result, err := c.leaks.Sync(ctx, func(ctx context.Context) (subnets []leak.Subnet, _ error) {
		var list LeakedSubnetList
		if err := c.live.List(ctx, &list); err != nil {
			return nil, err
		}
		for _, o := range list.Items {
			if o.deleting() {
				continue
			}
			s, err := o.subnet()
			if err != nil || unconfigured != nil {
				// To leave it out would end its leak. A bare ID is refused, which keeps it.
				s = leak.Subnet{ID: subnetID(o.Name)}
			}
			subnets = append(subnets, s)
		}
		return subnets, nil
	})
	for _, w := range result.Warnings {
		log.FromContext(ctx).Info("sync warns", "finding", w.String())
	}
	return errors.Join(unconfigured, err)
}

// configure sets the advertise mode, and leaves the other settings to the operator.
func (c *controller) configure(ctx context.Context) error {
	// Configure would rebuild a lost ledger without them, and so let in reserved ranges.
	_, err := c.leaks.Settings(ctx)
	if err == nil {
		_, err = c.leaks.Configure(ctx, func(s *leak.Settings) { s.Advertise = c.advertise })
	}
	c.configured.Store(err == nil)
	return err
}
