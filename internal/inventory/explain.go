package inventory

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Explain returns the path to the address, prefix or subnet that a user named. For what is not
// leaked, it has a hop for each subnet that may be meant, which says whether that could be.
func Explain(ctx context.Context, db lifecycle.Transactor, m *lifecycle.Manager, ref string, options lifecycle.ExplainOptions) (path leak.Path, err error) {
	target, isAddress := wire.ParsePrefix(strings.TrimSpace(ref))
	if isAddress {
		if path, err = m.Explain(ctx, target, options); err != nil || path.Hops[0].Finding.Code != leak.NotLeaked {
			return path, err
		}
	}
	inv, err := Read(ctx, db, m)
	if err != nil {
		return leak.Path{}, err
	}
	var ids []string
	if isAddress {
		if ids = inv.covering(target.Masked()); len(ids) == 0 {
			return path, nil
		}
	} else if ids, err = inv.Find(ctx, ref); err != nil {
		return leak.Path{}, err
	} else if l, leaked := inv.state.Domain().Lookup(ids[0]); leaked { // or else its CIDR may be another tenant's leak
		return m.Explain(ctx, l.CIDR, options)
	}
	statuses, err := inv.Status(ctx, ids...)
	path = leak.Path{}
	for _, s := range statuses {
		path.Hops = append(path.Hops, s.notLeaked())
	}
	return path, err
}

// maxCovering is the most subnets that an explanation offers. Many tenants use the same ranges.
const maxCovering = 10

func (inv *Inventory) covering(target netip.Prefix) []string {
	ids := slices.DeleteFunc(inv.IDs(), func(id string) bool { return !nb.Covers(inv.Cloud.Subnets[id].CIDR, target) })
	return ids[:min(len(ids), maxCovering)]
}

func (s Status) notLeaked() leak.Hop {
	hop := leak.Hop{Kind: "leak", Name: s.Subnet.ID, Verdict: leak.HopBroken, Detail: fmt.Sprintf("%v is not leaked", s.Subnet.CIDR)}
	code := leak.NotLeaked
	_, problem, remedy := s.Why()
	switch {
	case s.suspension.Code != "":
		code, hop.Detail = leak.Suspended, problem
	case s.Refusal != nil:
		hop.Detail += ", and cannot be: " + problem
	default:
		remedy, hop.Command = "leak it", []string{"ovnleak", "subnet", "set", "--leak-routes", s.Subnet.ID}
	}
	hop.Finding = leak.Finding{Code: code, Severity: leak.Broken, SubnetID: s.Subnet.ID, Message: hop.Detail + "; " + remedy}
	return hop
}
