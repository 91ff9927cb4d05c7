package chaos

import (
	"fmt"
	"net/netip"

	"github.com/ovnleak/ovnleak/leak"
)

// The subnets come in groups. Those of a group collide, and share its switches.
// Groups share nothing but the ledger, so each has a history of its own.
const (
	groups   = 3
	subnets  = 5 // in a group
	switches = 2 // in a group
)

// ranges gives each subnet of a group its CIDR: the first covers the next two,
// and the fourth covers the fifth.
var ranges = [subnets]string{"10.%d.0.0/16", "10.%d.1.0/24", "10.%d.2.0/24", "fd00:%d::/48", "fd00:%d:0:1::/64"}

func cidr(group, subnet int) netip.Prefix {
	return netip.MustParsePrefix(fmt.Sprintf(ranges[subnet], group+1))
}

var collide = func() (pairs [subnets][subnets]bool) {
	for i := range subnets {
		for j := range subnets {
			pairs[i][j] = i != j && cidr(0, i).Overlaps(cidr(0, j))
		}
	}
	return pairs
}()

// attached reports whether the tenant's router has an interface for a subnet on a
// switch. The second switch of a group has none for IPv4.
func attached(subnet, sw int) bool { return sw == 1 || cidr(0, subnet).Addr().Is6() }

func subnetID(group, subnet int) string { return fmt.Sprintf("g%d-s%d", group, subnet) }
func switchName(group, sw int) string   { return fmt.Sprintf("g%d-n%d", group, sw) }

// indexOf undoes subnetID and switchName.
func indexOf(name string) (group, i int) { return int(name[1] - '0'), int(name[4] - '0') }

// placement says which switch each subnet of a group is on. Switches count from
// 1, and 0 leaves a subnet out.
type placement [subnets]int

func (p placement) subnets(group int) (list []leak.Subnet) {
	gateways := []netip.Addr{netip.MustParseAddr("203.0.113.10"), netip.MustParseAddr("2001:db8::10")}
	for i, sw := range p {
		if name := switchName(group, sw); sw != 0 {
			list = append(list, leak.Subnet{
				ID: subnetID(group, i), CIDR: cidr(group, i),
				Network: leak.Network{ID: name, Type: leak.Geneve, Switch: name},
				Router:  leak.Router{ID: "tenant", Gateways: gateways},
			})
		}
	}
	return list
}

// slot is a subnet's leak, or the zero value.
type slot struct {
	sw    int
	owner string
}

func (l slot) String() string {
	if l.sw == 0 {
		return "-"
	}
	return fmt.Sprint(l.owner, "@", l.sw)
}

type table [subnets]slot

// tableOf returns those of the leaks that belong to a group.
func tableOf(group int, leaks ...leak.Leak) (t table) {
	for _, l := range leaks {
		if g, i := indexOf(l.SubnetID); g == group {
			_, sw := indexOf(l.Switch)
			t[i] = slot{sw, l.Owner}
		}
	}
	return t
}

// report is what a call says that it did to a group.
type report struct{ added, changed, removed table }

func (r report) String() string {
	return fmt.Sprintf("added %v changed %v removed %v", r.added, r.changed, r.removed)
}

// state is the sequential specification of a group. It shares no logic with
// the managers.
type state struct {
	leaks table
	ended table // leaks that went with their switch, and that no call has reported yet
	gone  [switches + 1]bool

	suspended table // leaks that went with their switch, and that no call has ended or admitted since
	backup    struct{ leaks, suspended table }

	fences [managers]int // by manager: writes from before its nth fence can no longer commit
}

func (s state) overlapped(subnet int) bool {
	for other, l := range s.leaks {
		if l.sw != 0 && collide[subnet][other] {
			return true
		}
	}
	return false
}

// admit leaks all of want, or reports that it cannot.
func (s state) admit(owner string, want placement) (state, bool) {
	for i, sw := range want {
		switch {
		case sw == 0:
		case s.gone[sw] || s.overlapped(i):
			return s, false
		case s.leaks[i].sw == 0:
			s.leaks[i], s.ended[i], s.suspended[i] = slot{sw, owner}, slot{}, slot{}
		default:
			s.leaks[i].sw = sw
		}
	}
	return s, true
}

func (s state) remove(match func(subnet int, l slot) bool) state {
	for i, l := range s.leaks {
		if match(i, l) {
			s.leaks[i] = slot{}
		}
		if match(i, s.suspended[i]) {
			s.suspended[i] = slot{}
		}
	}
	return s
}

// prune is the first half of a sync.
func (s state) prune(owner string, want placement) state {
	return s.remove(func(i int, l slot) bool { return l.owner == owner && want[i] == 0 })
}

func (s state) sync(owner string, want placement) (_ state, refused [subnets]bool) {
	s = s.prune(owner, want)
	for i, sw := range want {
		var one placement
		var ok bool
		one[i] = sw
		s, ok = s.admit(owner, one)
		refused[i] = !ok
	}
	return s, refused
}

func (s state) deleteSwitch(sw int) state {
	s.gone[sw] = true
	return s.suspend(func(_ int, l slot) bool { return l.sw == sw })
}

func (s state) createSwitch(sw int) state {
	s.gone[sw] = false
	return s
}

func (s state) suspend(match func(subnet int, l slot) bool) state {
	for i, l := range s.leaks {
		if l.sw != 0 && match(i, l) {
			s.leaks[i], s.ended[i], s.suspended[i] = slot{}, l, l
		}
	}
	return s
}

func (s state) backUp() state {
	s.backup.leaks, s.backup.suspended = s.leaks, s.suspended
	return s
}

func (s state) restore() state {
	s.leaks, s.suspended, s.ended = s.backup.leaks, s.backup.suspended, table{}
	return s.suspend(func(i int, l slot) bool { return !attached(i, l.sw) })
}

// becomes returns next if r is a true account of the way there, and else nothing.
// Any call may also report leaks that had ended, but only one call each.
func (s state) becomes(next state, r report) []state {
	var want report
	for i, before := range s.leaks {
		switch after := next.leaks[i]; {
		case before == after && r.removed[i] == next.ended[i]:
			want.removed[i], next.ended[i] = next.ended[i], slot{}
		case before == after:
		case before.sw == 0:
			want.added[i] = after
		case after.sw == 0:
			want.removed[i] = before
		default:
			want.changed[i] = after
		}
	}
	return next.provided(r == want)
}

func (s state) provided(ok bool) []state {
	if !ok {
		return nil
	}
	return []state{s}
}
