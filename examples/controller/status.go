package main

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ovnleak/ovnleak/leak"
)

const (
	conditionReady  = "Ready"  // the spec is in force, and nothing is known to stop its traffic
	conditionLeaked = "Leaked" // there is a leak, if only from an earlier spec
)

// decisions are the outcome of the last sync that succeeded.
type decisions struct {
	actedOn map[intent]bool
	refused map[string]error // by subnet ID
}

// report is how things stood after one pass. It never changes once it is shared.
type report struct {
	decisions
	passErr error                   // why the pass failed
	readErr error                   // why leaks and faults may be incomplete
	leaks   map[string]leak.Leak    // by subnet ID
	faults  map[string]leak.Finding // each subnet's worst, and under "" the worst that names no subnet
}

// ended reports whether a sync has seen that o is being deleted, and its leak is gone.
func (r *report) ended(o *LeakedSubnet) bool {
	_, leaked := r.leaks[subnetID(o.Name)]
	return r.actedOn[o.intent()] && r.readErr == nil && !leaked
}

// status returns what o's status should be.
func (r *report) status(o *LeakedSubnet) Status {
	status := o.DeepCopy().Status
	status.ObservedGeneration = o.Generation
	set := func(kind string, c metav1.Condition) {
		c.Type, c.ObservedGeneration = kind, o.Generation
		meta.SetStatusCondition(&status.Conditions, c)
	}
	set(conditionReady, r.ready(o))
	switch l, leaked := r.leaks[subnetID(o.Name)]; {
	case leaked:
		status.CIDR = l.CIDR.String()
		set(conditionLeaked, condition(metav1.ConditionTrue, "Present", fmt.Sprintf("%v on switch %q, by way of %v", l.CIDR, l.Switch, l.NextHop)))
	case r.readErr != nil:
		set(conditionLeaked, condition(metav1.ConditionUnknown, leak.Reason(r.readErr), r.readErr.Error()))
	default:
		status.CIDR = ""
		set(conditionLeaked, condition(metav1.ConditionFalse, "Absent", ""))
	}
	return status
}

// ready returns the first thing that stands between o's spec and its traffic.
func (r *report) ready(o *LeakedSubnet) metav1.Condition {
	id := subnetID(o.Name)
	_, malformed := o.subnet()
	_, leaked := r.leaks[id]
	switch {
	case r.readErr != nil:
		return failure(r.readErr)
	case !r.actedOn[o.intent()]:
		return failure(r.passErr)
	case o.deleting():
		return condition(metav1.ConditionFalse, "Deleting", "")
	case malformed != nil:
		return failure(malformed)
	case r.refused[id] != nil:
		return failure(r.refused[id])
	case !leaked:
		return condition(metav1.ConditionFalse, "Absent", "its leak has ended since the last sync")
	}
	for _, about := range []string{id, ""} {
		if fault, found := r.faults[about]; found {
			return condition(metav1.ConditionFalse, string(fault.Code), fault.Message)
		}
	}
	return condition(metav1.ConditionTrue, "OK", "")
}

// failure is False for a refusal. Any other error leaves the answer unknown.
func failure(err error) metav1.Condition {
	if errors.As(err, new(*leak.Error)) {
		return condition(metav1.ConditionFalse, leak.Reason(err), err.Error())
	}
	return condition(metav1.ConditionUnknown, leak.Reason(err), err.Error())
}

func condition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Status: status, Reason: reason, Message: message}
}
