package chaos

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// snapshot is the database at one moment. It is read without a manager's help.
type snapshot struct {
	rows      map[string][]wire.Row // by table
	ours      map[string]bool       // the UUIDs of the managers' rows
	parents   map[string]string     // the name of the router or switch that holds a row
	settings  leak.Settings
	live      []leak.Leak
	ended     []leak.Leak // still on record, though their switch is gone
	suspended []leak.Leak
}

func (w *world) snapshot() *snapshot {
	var ops []ovsdb.Operation
	for _, table := range []string{wire.Global, wire.AddressSet, wire.Router, wire.RouterPort, wire.StaticRoute, wire.Switch, wire.SwitchPort, wire.NAT} {
		ops = append(ops, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table})
	}
	results := w.outsider.transact(ops...)
	require.NoError(w.t, wire.Check(len(ops), results))

	s := &snapshot{rows: map[string][]wire.Row{}, ours: map[string]bool{}, parents: map[string]string{}}
	var keys map[string]string
	for i, op := range ops {
		s.rows[op.Table] = wire.Rows(results[i])
		for _, r := range s.rows[op.Table] {
			s.ours[r.UUID()] = r.Key("external_ids", ledger.MarkRouter) == bgpRouter
			if r.String("name") == ledger.Name(bgpRouter) {
				s.ours[r.UUID()], keys = true, r.Map("external_ids")
			}
			for _, child := range slices.Concat(r.Strings("ports"), r.Strings("static_routes")) {
				s.parents[child] = r.String("name")
			}
		}
	}
	for key, text := range keys {
		var err error
		if id, ok := strings.CutPrefix(key, ledger.LeakPrefix); ok {
			err = s.addRecord(id, text)
		} else if id, ok := strings.CutPrefix(key, ledger.SuspendedPrefix); ok {
			var r ledger.Record
			r, err = ledger.DecodeRecord(id, text)
			s.suspended = append(s.suspended, r.Leak)
		} else if key == ledger.KeySettings {
			s.settings, err = ledger.DecodeSettings(text)
		}
		require.NoError(w.t, err, key)
	}
	return s
}

func (s *snapshot) addRecord(subnetID, text string) error {
	r, err := ledger.DecodeRecord(subnetID, text)
	l, pin := r.Leak, r.SwitchUUID
	if _, exists := s.ours[pin]; exists {
		s.live = append(s.live, l)
	} else {
		s.ended = append(s.ended, l)
	}
	return err
}

func (s *snapshot) marked(table string) []wire.Row {
	return slices.DeleteFunc(slices.Clone(s.rows[table]), func(r wire.Row) bool { return !s.ours[r.UUID()] })
}

// inspect checks what must hold at every moment.
func (w *world) inspect() *snapshot {
	s := w.snapshot()
	var leaked, routed []netip.Prefix
	for _, l := range s.live {
		leaked = append(leaked, l.CIDR)
	}
	for _, r := range s.marked(wire.StaticRoute) {
		routed = append(routed, wire.ParsePrefixes(r.Strings("ip_prefix"))...)
	}
	for what, prefixes := range map[string][]netip.Prefix{"leaks": leaked, "routes": routed} {
		for i, p := range prefixes {
			if j := slices.IndexFunc(prefixes[:i], p.Overlaps); j >= 0 {
				w.violate(overlapping, "there are %s of both %v and %v", what, p, prefixes[j])
			}
		}
	}
	if diff := cmp.Diff(lab.Dump(w.t, w.outsider.mirror), lab.Dump(w.t, transactFunc(s.selectForeign))); diff != "" {
		w.violate(foreignRow, "-as their owner left them +as they are:\n%s", diff)
	}
	w.tally.count("check", "snapshots")
	return s
}

// selectForeign answers selects of whole tables as if the managers had never
// written what they may.
func (s *snapshot) selectForeign(_ context.Context, selects ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	results := make([]ovsdb.OperationResult, len(selects))
	for i, op := range selects {
		for _, r := range s.rows[op.Table] {
			if s.ours[r.UUID()] {
				continue
			}
			row := ovsdb.Row(maps.Clone(r))
			for _, column := range []string{"ports", "static_routes"} {
				row[column] = wire.Refs(slices.DeleteFunc(r.Strings(column), func(uuid string) bool { return s.ours[uuid] })...)
			}
			const redistribute = "dynamic-routing-redistribute"
			if options := r.Map("options"); s.settings.Advertise == leak.Prefixes && r.String("name") == providerPort && options[redistribute] == "static" {
				delete(options, redistribute)
				row["options"] = wire.Map(options)
			}
			results[i].Rows = append(results[i].Rows, row)
		}
	}
	return results, nil
}

// inspectRepaired also checks that the managers' rows are those of the leaks, and
// records which leaks are suspended.
func (w *world) inspectRepaired() {
	began, s := time.Now(), w.inspect()
	for broken, how := range s.faults() {
		w.violate(broken, "%s", how)
	}
	for group := range groups {
		got := tableOf(group, s.suspended...)
		w.history.add(began, observation(group, fmt.Sprint("suspended: ", got), func(s state) bool { return s.suspended == got }))
	}
	w.tally.count("check", "snapshots after a repair")
}

// faults returns what a repair should have put right.
func (s *snapshot) faults() map[rule]string {
	faults := map[rule]string{}
	want, got := map[string]int{}, map[string]int{}
	for _, l := range s.live {
		want[fmt.Sprint("route ", l.CIDR, " via ", l.NextHop, " on ", bgpRouter)] = 1
		if s.settings.Advertise == leak.Hosts {
			want["port bgp-lrp-"+bgpRouter+"-to-"+l.Switch+" on "+bgpRouter] = 1
			want["port bgp-lsp-"+l.Switch+"-to-"+bgpRouter+" on "+l.Switch] = 1
		}
	}
	for _, l := range s.ended {
		got["record of ended leak "+l.SubnetID]++
	}
	for _, r := range s.marked(wire.StaticRoute) {
		got["route "+r.String("ip_prefix")+" via "+r.String("nexthop")+" on "+s.parents[r.UUID()]]++
	}
	for _, r := range slices.Concat(s.marked(wire.RouterPort), s.marked(wire.SwitchPort)) {
		got["port "+r.String("name")+" on "+s.parents[r.UUID()]]++
	}
	for row := range want {
		if got[row] == 0 {
			faults[missingRow] = "there is no " + row
		}
	}
	for row, n := range got {
		if n > want[row] {
			faults[strayRow] = "no leak needs the " + row
		}
	}
	return faults
}
