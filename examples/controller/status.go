package main

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ovnleak/ovnleak/leak"
)

const (
	conditionReady  = "Ready"  // the spec is in force
	conditionLeaked = "Leaked" // there is a leak, if only from an earlier spec
)

// observation is the answer of a Lookup.
type observation struct {
	leak   leak.Leak
	leaked bool
	err    error
}

// statusOf returns o's status after a call that ended with err and warnings.
func statusOf(o *LeakedSubnet, err error, warnings []leak.Finding, seen observation) Status {
	status := o.DeepCopy().Status
	status.ObservedGeneration = o.Generation
	set := func(kind string, is metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: is, Reason: reason, Message: message, ObservedGeneration: o.Generation,
		})
	}

	switch broken, isBroken := brokenBy(warnings, subnetID(o.Name)); {
	case errors.As(err, new(*leak.Error)):
		set(conditionReady, metav1.ConditionFalse, leak.Reason(err), err.Error())
	case err != nil:
		set(conditionReady, metav1.ConditionUnknown, leak.Reason(err), err.Error())
	case isBroken:
		set(conditionReady, metav1.ConditionFalse, string(broken.Code), broken.Message)
	default:
		set(conditionReady, metav1.ConditionTrue, leak.Reason(nil), "")
	}

	switch l := seen.leak; {
	case seen.err != nil:
		set(conditionLeaked, metav1.ConditionUnknown, leak.Reason(seen.err), seen.err.Error())
	case seen.leaked:
		status.CIDR = l.CIDR.String()
		set(conditionLeaked, metav1.ConditionTrue, "Present", fmt.Sprintf("%v on switch %q, by way of %v", l.CIDR, l.Switch, l.NextHop))
	default:
		status.CIDR = ""
		set(conditionLeaked, metav1.ConditionFalse, "Absent", "")
	}
	return status
}

// brokenBy finds the warning that says a leak carries no traffic. One that has
// lost its gateway is such a warning, and no error.
func brokenBy(warnings []leak.Finding, id string) (leak.Finding, bool) {
	for _, w := range warnings {
		if w.SubnetID == id && w.Severity >= leak.Broken {
			return w, true
		}
	}
	return leak.Finding{}, false
}
