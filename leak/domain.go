package leak

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/ovnleak/ovnleak/overlap"
)

// Domain is one routing domain: the leaks of a BGP router, which never
// overlap, and what decides whether another may join them.
//
// The zero value is an empty domain with default settings. Any number of
// goroutines may read a domain at once, while none changes or clones it. Copy
// a domain with [Domain.Clone], not by assignment.
type Domain struct {
	Settings Settings

	// BGPRouter is optional. When it is nil, or in [External] mode, the rules about
	// it are skipped, and every gateway counts as reachable.
	BGPRouter *BGPRouter

	byID     btree.Map[string, *Leak]
	bySwitch btree.Map[string, []*Leak] // clones share the slices: never change one in place
	byPrefix overlap.Index[*Leak]
}

// Clone returns a copy in constant time, whose leaks are independent of d's.
// The two share what Settings and BGPRouter point to.
func (d *Domain) Clone() *Domain {
	return &Domain{
		Settings:  d.Settings,
		BGPRouter: d.BGPRouter,
		byID:      *d.byID.Copy(),
		bySwitch:  *d.bySwitch.Copy(),
		byPrefix:  *d.byPrefix.Clone(),
	}
}

// Len returns the number of leaks.
func (d *Domain) Len() int { return d.byID.Len() }

// Lookup returns the leak of a subnet.
func (d *Domain) Lookup(subnetID string) (Leak, bool) {
	if l, ok := d.byID.Get(subnetID); ok {
		return *l, true
	}
	return Leak{}, false
}

// Find returns the lowest leak that overlaps p.
func (d *Domain) Find(p netip.Prefix) (Leak, bool) {
	if e, ok := d.byPrefix.Find(p); ok {
		return *e.Value, true
	}
	return Leak{}, false
}

// All yields the leaks by ascending subnet ID. d must not change meanwhile.
func (d *Domain) All() iter.Seq[Leak] {
	return func(yield func(Leak) bool) {
		d.byID.Scan(func(_ string, l *Leak) bool { return yield(*l) })
	}
}

// Put adds a leak that was admitted earlier, in place of any with its subnet
// ID. Of the rules it applies only one: leaks do not overlap. So a host with
// its own records need fill in only SubnetID, CIDR and Switch.
func (d *Domain) Put(l Leak) error {
	if problem := prefixProblem(l.CIDR); problem != "" {
		return l.Subnet().refuse(ErrBadPrefix, "correct the stored leak", "its CIDR %s", problem)
	}
	old, had := d.Lookup(l.SubnetID)
	d.Delete(l.SubnetID)
	if e := d.overlapsLeak(l.CIDR); e != nil {
		if had {
			d.insert(&old)
		}
		return e.refuse(l.SubnetID)
	}
	d.insert(&l)
	return nil
}

// Delete removes a subnet's leak, and reports whether there was one.
func (d *Domain) Delete(subnetID string) bool {
	l, ok := d.byID.Delete(subnetID)
	if !ok {
		return false
	}
	d.byPrefix.Delete(l.CIDR)
	siblings, _ := d.bySwitch.Get(l.Switch)
	if len(siblings) == 1 {
		d.bySwitch.Delete(l.Switch)
	} else {
		d.bySwitch.Set(l.Switch, slices.DeleteFunc(slices.Clone(siblings), func(s *Leak) bool { return s == l }))
	}
	return true
}

// insert adds a leak whose ID and prefix are known to be free.
func (d *Domain) insert(l *Leak) {
	_ = d.byPrefix.Insert(l.CIDR, l) // cannot collide
	d.byID.Set(l.SubnetID, l)
	siblings, _ := d.bySwitch.Get(l.Switch)
	d.bySwitch.Set(l.Switch, append(slices.Clip(siblings), l))
}

func (d *Domain) overlapsLeak(p netip.Prefix) *OverlapError {
	e, ok := d.byPrefix.Find(p)
	if !ok {
		return nil
	}
	return &OverlapError{CIDR: p, Other: e.Value.CIDR, Kind: OverlapLeak, OtherID: e.Value.SubnetID}
}

func sortedByID(subnets []Subnet) []Subnet {
	return slices.SortedFunc(slices.Values(subnets), func(a, b Subnet) int { return strings.Compare(a.ID, b.ID) })
}
