package neutron_test

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// FuzzRows replaces two texts in a real Neutron's rows: one with new text, and
// one with what another row has in the same field.
func FuzzRows(f *testing.F) {
	db := ovnfake.NewEmpty()
	lab.Transact(f, db, lab.NeutronCloud(f)...)
	var rows []ovsdb.OperationResult
	_, err := neutron.Read(f.Context(), answering(func(ops []ovsdb.Operation) []ovsdb.OperationResult {
		rows = lab.Transact(f, db, ops...)
		return rows
	}))
	require.NoError(f, err)
	var fields []string             // of each text
	values := map[string][]string{} // by field
	mapTexts(rows, func(field, text string) string {
		fields, values[field] = append(fields, field), append(values[field], text)
		return text
	})

	for _, field := range slices.Sorted(maps.Keys(values)) { // each field is once the same in two rows
		first := uint16(slices.Index(fields, field))
		f.Add(uint16(0), values[fields[0]][0], first, uint16(len(values[field])-1))
	}
	f.Fuzz(func(t *testing.T, at uint16, text string, to, from uint16) {
		others := values[fields[int(to)%len(fields)]]
		edits := map[int]string{int(at) % len(fields): text}
		edits[int(to)%len(fields)] = others[int(from)%len(others)]
		n := -1
		edited := mapTexts(rows, func(_, old string) string {
			n++
			if text, ok := edits[n]; ok {
				t.Logf("%q becomes %q", old, text)
				return text
			}
			return old
		})
		read := func() *neutron.Cloud {
			c, err := neutron.Read(t.Context(), answering(func([]ovsdb.Operation) []ovsdb.OperationResult { return edited }))
			require.NoError(t, err)
			return c
		}
		c := read()
		requireCoherent(t, c)

		for _, result := range edited {
			slices.Reverse(result.Rows)
		}
		require.Equal(t, c, read(), "the order of rows means nothing, and must decide nothing")
	})
}

func requireCoherent(t *testing.T, c *neutron.Cloud) {
	for id, s := range c.Subnets {
		found, err := c.Find(id)
		require.NoError(t, err)
		require.Equal(t, id, found.ID)
		require.Equal(t, s.CIDR.Masked(), s.CIDR)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(s.RouterIDs))), len(s.RouterIDs), "subnet %q lists a router twice", id)
		require.Subset(t, slices.Collect(maps.Keys(c.Routers)), s.RouterIDs)

		candidates := c.Candidates(id)
		require.Len(t, candidates, max(1, len(s.RouterIDs)))
		for _, candidate := range candidates {
			if candidate.Validate() == nil && c.Networks[s.NetworkID].Switch != "" {
				require.Contains(t, candidate.Network.CIDRs, s.CIDR, "subnet %q is not among its network's", id)
			}
		}
	}
	for id, n := range c.Networks {
		require.Equal(t, "neutron-"+id, n.Switch)
		require.True(t, slices.IsSortedFunc(n.CIDRs, wire.ComparePrefixes))
		require.NotContains(t, n.CIDRs, netip.Prefix{})
	}
	for _, ip := range c.FloatingIPs {
		require.True(t, ip.Addr.IsValid() && ip.FixedAddr.IsValid())
		require.Contains(t, c.Routers, ip.RouterID)
	}
}

// answering makes a Transactor of a function.
type answering func([]ovsdb.Operation) []ovsdb.OperationResult

func (f answering) Transact(_ context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	return f(ops), nil
}

// mapTexts returns a copy of rows with f applied to each string but the keys of
// maps, always in the same order.
func mapTexts(results []ovsdb.OperationResult, f func(field, text string) string) []ovsdb.OperationResult {
	var edit func(field string, value any) any
	edit = func(field string, value any) any {
		switch v := value.(type) {
		case string:
			return f(field, v)
		case ovsdb.OvsSet:
			v.GoSet = slices.Clone(v.GoSet)
			for i := range v.GoSet {
				v.GoSet[i] = edit(field, v.GoSet[i])
			}
			return v
		case ovsdb.OvsMap:
			v.GoMap = maps.Clone(v.GoMap)
			for _, key := range slices.SortedFunc(maps.Keys(v.GoMap), func(a, b any) int { return strings.Compare(a.(string), b.(string)) }) {
				v.GoMap[key] = edit(fmt.Sprint(field, ":", key), v.GoMap[key])
			}
			return v
		}
		return value
	}
	edited := make([]ovsdb.OperationResult, len(results))
	for i, result := range results {
		for _, row := range slices.SortedFunc(slices.Values(wire.Rows(result)), func(a, b wire.Row) int { return strings.Compare(a.UUID(), b.UUID()) }) {
			copied := ovsdb.Row{}
			for _, column := range slices.Sorted(maps.Keys(row)) {
				copied[column] = edit(fmt.Sprint(i, column), row[column])
			}
			edited[i].Rows = append(edited[i].Rows, copied)
		}
	}
	return edited
}
