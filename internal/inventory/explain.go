package inventory

import (
	"context"
	"fmt"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// Explain returns the path to the subnet that a user named. One that is not leaked is never
// explained by its CIDR, which may be another tenant's leak.
func (inv *Inventory) Explain(ctx context.Context, ref string, options lifecycle.ExplainOptions) (leak.Path, error) {
	ids, err := inv.Find(ctx, ref)
	if err != nil {
		return leak.Path{}, err
	}
	if l, leaked := inv.state.Domain().Lookup(ids[0]); leaked {
		return inv.manager.Explain(ctx, l.CIDR, options)
	}
	statuses, err := inv.Status(ctx, ids...)
	if err != nil {
		return leak.Path{}, err
	}
	hop := leak.Hop{Kind: "leak", Name: ids[0], Verdict: leak.HopBroken, Detail: fmt.Sprintf("%v is not leaked", statuses[0].Subnet.CIDR)}
	_, problem, remedy := statuses[0].Why()
	if statuses[0].Refusal == nil {
		remedy, hop.Command = "leak it", []string{"ovnleak", "subnet", "set", "--leak-routes", ids[0]}
	} else {
		hop.Detail += ", and cannot be: " + problem
	}
	hop.Finding = leak.Finding{Code: leak.NotLeaked, Severity: leak.Broken, SubnetID: ids[0], Message: hop.Detail + "; " + remedy}
	return leak.Path{Hops: []leak.Hop{hop}}, nil
}
