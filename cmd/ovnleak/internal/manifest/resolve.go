package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ovnleak/ovnleak/leak"
)

// The codes of a [Resolution]'s warnings.
const (
	otherOwner    leak.Code = "OtherOwner"
	routerChanged leak.Code = "RouterChanged"
)

// Cloud is what a file is resolved against.
type Cloud struct {
	// Owner is who applies the file.
	Owner string
	// Leaks are the present ones, of every owner.
	Leaks []leak.Leak
	// Suspended are those that are suspended, or whose switch is gone so that they will be.
	Suspended []leak.Leak
	// Candidates returns a subnet as it would be leaked through each of its
	// routers, the best first, and nothing for an unknown subnet.
	Candidates func(subnetID string) []leak.Subnet
	// Undecided holds, by ID, the refusal for a subnet whose first candidate would be
	// a guess. It applies unless the entry or its present leak names a router.
	Undecided map[string]error
}

// Resolution is what a file asks of its owner's manager.
type Resolution struct {
	Subnets  []leak.Subnet
	Warnings []leak.Finding
	// Refusals are the entries that do not fit the cloud. Applying Subnets
	// alone would end their leaks.
	Refusals []Refusal

	choices map[string]*choice   // by subnet ID
	listed  map[string]leak.Leak // the owner's present leaks that the file lists, by Entry.Subnet
	staying map[string]bool      // the IDs of the listed subnets that stay suspended
}

// choice is where a subnet is in Subnets and in the file, and its other routers.
type choice struct {
	index, line int
	untried     []leak.Subnet
}

// Resolve looks up the file's leaks in the cloud as it is now. The leaks of
// other owners stay theirs, and are left out.
func (f File) Resolve(c Cloud) *Resolution {
	r := &Resolution{choices: map[string]*choice{}, listed: map[string]leak.Leak{}, staying: map[string]bool{}}
	suspended := map[string]leak.Leak{}
	for _, l := range c.Suspended {
		suspended[canonicalID(l.SubnetID)] = l
	}
	present := make(map[string]leak.Leak, len(c.Leaks))
	for _, l := range c.Leaks {
		present[canonicalID(l.SubnetID)] = l
	}
	for _, e := range f.Leaks {
		l, leaked := present[e.Subnet]
		delete(present, e.Subnet)
		if leaked && l.Owner != c.Owner {
			if l.Owner != e.Owner || e.CIDR.IsValid() && e.CIDR != l.CIDR {
				r.warn(otherOwner, e.Subnet, "its leak of %v belongs to owner %q, and stays as it is", l.CIDR, l.Owner)
			}
			continue
		}
		if leaked {
			r.listed[e.Subnet] = l
		}
		err := r.add(c, e, l)
		if was, isSuspended := suspended[e.Subnet]; err != nil && isSuspended && e.CIDR == was.CIDR {
			r.staying[was.SubnetID], r.Subnets = true, append(r.Subnets, leak.Subnet{ID: was.SubnetID}) // with only an ID, Apply keeps its record
			r.warn(leak.Suspended, e.Subnet, "its switch or router has not returned, so it stays suspended")
		} else if err != nil {
			r.Refusals = append(r.Refusals, Refusal{Line: e.Line, Subnet: e.Subnet, Err: err})
		}
	}
	for _, l := range c.Leaks {
		if _, unlisted := present[canonicalID(l.SubnetID)]; unlisted && l.Owner != c.Owner {
			r.warn(otherOwner, l.SubnetID, "it is not in the file, and stays leaked because it belongs to owner %q", l.Owner)
		}
	}
	return r
}

// add resolves one entry. present is its leak, or zero.
func (r *Resolution) add(c Cloud, e Entry, present leak.Leak) error {
	refuse := func(cause error, remedy, format string, args ...any) error {
		return &leak.Error{SubnetID: e.Subnet, Cause: cause, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
	}
	if present.SubnetID == "" && e.Owner != "" && e.Owner != c.Owner {
		return refuse(errOtherOwner, `let that owner restore it first, or delete its "owner" to take it over`, "it belongs to owner %.60q, and is not leaked now", e.Owner)
	}
	candidates := c.Candidates(e.Subnet)
	if len(candidates) == 0 {
		return refuse(errUnknownSubnet, "give a subnet's whole ID, or delete it from the file", "there is no such subnet")
	}
	switch s := candidates[0]; {
	case e.CIDR.IsValid() && e.CIDR != s.CIDR:
		return refuse(errSubnetDiffers, `check that it is the right subnet, then correct its "cidr"`, "its CIDR is %v, not %v", s.CIDR, e.CIDR)
	case e.Network != "" && e.Network != s.Network.ID:
		return refuse(errSubnetDiffers, `check that it is the right subnet, then correct its "network"`, "its network is %q, not %.60q", s.Network.ID, e.Network)
	}

	undecided := c.Undecided[e.Subnet]
	for _, router := range []string{e.Router, present.RouterID} {
		if i := slices.IndexFunc(candidates, func(s leak.Subnet) bool { return s.Router.ID == router }); i >= 0 {
			candidates, undecided = candidates[i:i+1], nil
			break
		}
	}
	if undecided != nil {
		return undecided
	}
	s := candidates[0]
	// A leak in place outlives its gateway, but none starts without one.
	inPlace := present.RouterID == s.Router.ID && present.CIDR == s.CIDR
	if err := s.Validate(); err != nil && (!inPlace || !errors.Is(err, leak.ErrNoGateway)) {
		return err
	}
	if cmp.Or(e.Router, s.Router.ID) != s.Router.ID {
		r.warn(routerChanged, e.Subnet, "it is no longer attached to router %q, so it is leaked through another", e.Router)
	}
	r.choices[s.ID] = &choice{index: len(r.Subnets), line: e.Line, untried: candidates[1:]}
	r.Subnets = append(r.Subnets, s)
	return nil
}

func (r *Resolution) warn(code leak.Code, subnetID, format string, args ...any) {
	r.Warnings = append(r.Warnings, leak.Finding{Code: code, Severity: leak.Warning, SubnetID: subnetID, Message: fmt.Sprintf(format, args...)})
}

// Reroute answers the refusal of Subnets for an unreachable router by moving
// that subnet to its next one, and reports whether it could. Which router is
// reachable depends on the file's settings, so it cannot be known beforehand.
func (r *Resolution) Reroute(refusal error) bool {
	c := r.refused(refusal)
	if c == nil || !errors.Is(refusal, leak.ErrNoProvider) && !errors.Is(refusal, leak.ErrAmbiguous) {
		return false
	}
	i := slices.IndexFunc(c.untried, func(s leak.Subnet) bool { return s.Validate() == nil })
	if i >= 0 {
		r.Subnets[c.index], c.untried = c.untried[i], c.untried[i+1:]
	}
	return i >= 0
}

// Locate adds to an error the line of the subnet that it refuses, if any.
func (r *Resolution) Locate(err error) error {
	if c := r.refused(err); c != nil {
		return atLine(c.line, err)
	}
	return err
}

func (r *Resolution) refused(err error) *choice { return r.choices[subnetOf(err)] }

// subnetOf returns the ID of the subnet that an error refuses, or "".
func subnetOf(err error) string {
	if refusal := (*leak.Error)(nil); errors.As(err, &refusal) {
		return refusal.SubnetID
	}
	return ""
}
