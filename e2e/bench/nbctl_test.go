package bench

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
)

// nbctl runs ovn-nbctl, but not for ever.
func (c *cloud) nbctl(b *testing.B, commands []string) {
	const limit = 30 * time.Second
	ctx, cancel := context.WithTimeout(b.Context(), limit)
	defer cancel()
	out, err := exec.CommandContext(ctx, lab.Tool(b, "ovn-nbctl"), append([]string{"--db=" + c.NB}, commands...)...).CombinedOutput()
	if ctx.Err() != nil {
		b.Logf("ovn-nbctl was stopped after %v, so the true ratio is lower", limit)
		return
	}
	require.NoError(b, err, "%.500s\nif the argument list is too long, run `make bench`", out)
}

// sameCommands have ovn-nbctl write what a transaction writes, without its guards.
func sameCommands(ops []ovsdb.Operation) (args []string) {
	for _, op := range ops {
		if op.Op == ovsdb.OperationInsert {
			args = append(args, "--", "--id="+op.UUID, "create", op.Table)
			for column, value := range op.Row {
				args = append(args, column+"="+strings.Join(words(value), ","))
			}
		}
		for _, m := range op.Mutations {
			verb := map[ovsdb.Mutator]string{ovsdb.MutateOperationInsert: "add", ovsdb.MutateOperationDelete: "remove"}[m.Mutator]
			args = append(args, "--", verb, op.Table, words(op.Where[0].Value)[0], m.Column)
			args = append(args, words(m.Value)...)
		}
	}
	return args
}

// words returns a value's members as ovn-nbctl reads them.
func words(value any) (members []string) {
	switch v := value.(type) {
	case ovsdb.OvsSet:
		for _, member := range v.GoSet {
			members = append(members, words(member)...)
		}
		return members
	case ovsdb.OvsMap:
		for key, member := range v.GoMap {
			members = append(members, words(key)[0]+"="+words(member)[0])
		}
		return members
	case ovsdb.UUID:
		return []string{v.GoUUID}
	case string:
		return []string{strconv.Quote(v)}
	}
	return []string{fmt.Sprint(value)}
}

// bareCommands make only the rows that OVN needs: no ledger, and no marks.
func (c *cloud) bareCommands() (args []string) {
	for i, s := range c.subnets {
		args = append(args, "--", "lr-route-add", router, s.CIDR.String(), s.Router.Gateways[0].String(), provider)
		if c.mode == leak.Hosts {
			lrp, lsp := fmt.Sprint("r", i), fmt.Sprint("s", i)
			args = append(args,
				"--", "lrp-add", router, lrp, "02:00:00:00:00:02",
				"--", "set", "Logical_Router_Port", lrp, "enabled=false", "options:dynamic-routing-redistribute=connected-as-host",
				"--", "lsp-add", s.Network.Switch, lsp,
				"--", "set", "Logical_Switch_Port", lsp, "type=router", "addresses=router", "options:router-port="+lrp)
		}
	}
	return args
}
