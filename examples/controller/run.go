package main

import (
	"cmp"
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

const inspectTimeout = 30 * time.Second

// run keeps OVN's rows in step with the resources, until ctx ends.
//
// A pass that calls Want is a sync, which decides anew what is leaked. Any other only
// repairs rows, so the decisions of the last sync still stand after it.
func (c *controller) run(ctx context.Context) error {
	var (
		listed map[intent]bool // what this pass has read, or nil if it is no sync
		last   decisions
	)
	_ = c.leaks.Run(ctx, lifecycle.RunConfig{ // it returns only ctx's error
		Wake:     c.wake,
		Interval: c.syncPeriod,
		Want: func(ctx context.Context) (subnets []leak.Subnet, err error) {
			subnets, listed, err = c.want(ctx)
			return subnets, err
		},
		Observe: func(result lifecycle.Result, err error) {
			if listed != nil && err == nil {
				last = decisions{actedOn: listed, refused: result.Refused}
			}
			listed = nil
			c.latest.Store(c.inspect(ctx, last, err))
			offer(c.reported, event.GenericEvent{Object: &LeakedSubnet{}})
		},
	})
	return nil
}

// want returns the subnets that should be leaked, and the intents that they came from.
// Run ends every other leak of ours, so want does not trust the cache to be complete.
func (c *controller) want(ctx context.Context) (subnets []leak.Subnet, listed map[intent]bool, _ error) {
	var list LeakedSubnetList
	if err := c.live.List(ctx, &list); err != nil {
		return nil, nil, err
	}
	listed = map[intent]bool{}
	for _, o := range list.Items {
		listed[o.intent()] = true
		if o.deleting() {
			continue
		}
		s, err := o.subnet()
		if err != nil || !o.intent().finalizer {
			// To leave it out would end its leak. A bare ID is refused, which keeps it.
			s = leak.Subnet{ID: subnetID(o.Name)}
		}
		subnets = append(subnets, s)
	}
	return subnets, listed, nil
}

// inspect reports how the leaks are after a pass. The pass's own result does not tell:
// a refusal keeps the old leak, and a route can be in place while its gateway is gone.
// These calls share Run's rows, so none of them reads the database again.
func (c *controller) inspect(ctx context.Context, last decisions, passErr error) *report {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	r := &report{decisions: last, passErr: passErr, leaks: map[string]leak.Leak{}, faults: map[string]leak.Finding{}}
	// The wrong database has no leaks either, and only Ping tells the two apart.
	if r.readErr = c.leaks.Ping(ctx); r.readErr != nil {
		return r
	}
	leaks, leaksErr := c.leaks.Leaks(ctx)
	findings, auditErr := c.leaks.Audit(ctx)
	r.readErr = cmp.Or(leaksErr, auditErr)
	for _, l := range leaks {
		r.leaks[l.SubnetID] = l
	}
	for _, f := range findings {
		if _, hasWorse := r.faults[f.SubnetID]; !hasWorse && f.Severity >= leak.Broken {
			r.faults[f.SubnetID] = f
		}
	}
	return r
}
