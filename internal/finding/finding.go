// Package finding makes the findings and refusals of package leak.
package finding

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
)

// List gathers findings.
type List []leak.Finding

// Add adds a finding, whose message gives the problem and then its remedy.
func (l *List) Add(code leak.Code, severity leak.Severity, subnetID, format string, args ...any) {
	*l = append(*l, leak.Finding{Code: code, Severity: severity, SubnetID: subnetID, Message: fmt.Sprintf(format, args...)})
}

// AddRefusal adds a refusal as a finding whose code is its reason. It ignores nil.
func (l *List) AddRefusal(severity leak.Severity, err error) {
	code := leak.Code(leak.Reason(err))
	if refusal := (*leak.Error)(nil); errors.As(err, &refusal) {
		l.Add(code, severity, refusal.SubnetID, "%s; %s", refusal.Problem, refusal.Remedy)
	} else if err != nil {
		l.Add(code, severity, "", "%v", err)
	}
}

// AddGatewayLost adds the finding for a leak whose router no longer has its next hop.
func (l *List) AddGatewayLost(lost leak.Leak) {
	l.Add(leak.GatewayLost, leak.Broken, lost.SubnetID,
		"its router %q has lost the gateway %v, so its traffic is dropped; set the gateway again, or stop leaking it", lost.RouterID, lost.NextHop)
}

// Sorted returns the findings without repeats, the worst first.
func (l List) Sorted() []leak.Finding {
	return slices.Compact(slices.SortedFunc(slices.Values(l), func(a, b leak.Finding) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.SubnetID, b.SubnetID), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	}))
}

// Followed takes out of a call's warnings the advice to follow gateways, for a
// caller that does.
func Followed(warnings []leak.Finding) []leak.Finding {
	return slices.DeleteFunc(slices.Clone(warnings), func(f leak.Finding) bool { return f.Code == leak.FollowGateways })
}

// Refusal returns a refusal that is about no one subnet.
func Refusal(cause error, remedy, format string, args ...any) error {
	return &leak.Error{Cause: cause, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
}

// About makes a refusal name a subnet, if it names none. It returns any other
// error, and nil, as it is.
func About(subnetID string, err error) error {
	var refusal *leak.Error
	if !errors.As(err, &refusal) || refusal.SubnetID != "" {
		return err
	}
	named := *refusal
	named.SubnetID = subnetID
	return &named
}
