package lifecycle_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// FuzzLedger gives a manager a ledger of any content, beside the rows of leak S,
// and has it make one call. The ledger has a key=value on each line, in which
// <N> and <N2> stand for the UUIDs of those switches.
func FuzzLedger(f *testing.F) {
	const (
		header = "ovnleak:version=1\novnleak:revision=r\n"
		record = `{"cidr":"10.0.1.0/24","next_hop":"203.0.113.10","provider":"bgp-lr-main-provider",` +
			`"network":"N","switch":"N","switch_uuid":"<N>","router":"R","owner":"default"}`
		sound = header + "ovnleak:settings={}\novnleak:leak:S=" + record
	)
	calls := maps.Clone(changingCalls)
	calls["Repair"] = repairing
	methods := slices.Sorted(maps.Keys(calls))
	another := func(edits ...string) string {
		return "\novnleak:leak:T=" + strings.NewReplacer(append(edits, "10.0.1.", "10.0.3.")...).Replace(record)
	}
	for _, text := range []string{
		sound,
		sound + "\nlater=1\novnleak:leak:T=" + record,
		sound + another("<N>", "<N2>"),
		sound + another(`"N"`, `"N2"`),
		sound + another("203.0.113.", "192.0.2."),
		strings.Replace(sound, "<N>", "<N2>", 1),
		strings.Replace(sound, "ovnleak:revision=r", "ovnleak:leak:=", 1),
		sound + `
ovnleak:settings={"advertise":"prefixes","reserved":["10.0.2.0/23"],"providers":{"bgp-lr-main-provider":["2001:db8::1/64"]}}
ovnleak:added={"bgp-lr-main-provider":{"networks":["2001:db8::1/64"],"redistribute":"nat,static","inherited":true}}`,
		header + "ovnleak:leak:S=" + record,
		"ovnleak:version=3",
		strings.NewReplacer("version=1", "version=2", `"owner"`, `"handoff":{"port":"p","next_hop":"fe80::1"},"owner"`).Replace(sound),
		"",
	} {
		for method := range methods {
			f.Add(text, uint8(method))
		}
	}
	f.Fuzz(func(t *testing.T, text string, method uint8) {
		r := newRig(t)
		r.manager(rigS)
		before := r.replaceLedger(text)
		ctx, m, name := t.Context(), r.manager(), methods[int(method)%len(methods)]
		t.Log(name)

		var leaks []leak.Leak
		r.writesNothing(func() {
			var err error
			if leaks, err = m.Leaks(ctx); err != nil {
				_, _ = classify(t, err)
			}
			_, err = m.Audit(ctx)
			require.NoError(t, err)
		})
		requireDisjoint(t, leaks)

		dump := r.db.Dump()
		res, err := calls[name](ctx, m)
		if err != nil {
			_, _ = classify(t, err)
			require.Equal(t, dump, r.db.Dump(), "it wrote, and then: %v", err)
			return
		}

		after := r.ledgerKeys()
		for key, value := range before {
			id, isRecord := strings.CutPrefix(key, ledger.LeakPrefix)
			_, damage := ledger.DecodeRecord(id, value)
			known := slices.Contains([]string{ledger.KeyVersion, ledger.KeyRevision, ledger.KeySettings, ledger.KeyAdded, ledger.KeyAddedToRouter}, key)
			if isRecord && damage != nil || !isRecord && !known {
				require.Contains(t, after, key)
				require.Equal(t, value, after[key], "key %q is not understood, so it must stay", key)
			}
		}
		now, err := r.manager().Leaks(ctx)
		require.True(t, err == nil || errors.Is(err, leak.ErrLedgerDamaged), err)
		requireDisjoint(t, now)
		for _, l := range leaks {
			if !slices.Contains(subnetIDsOf(res.Removed), l.SubnetID) && err == nil {
				require.Contains(t, subnetIDsOf(now), l.SubnetID, "a leak ended unreported")
			}
		}
		if name == "Repair" {
			again := r.ok(r.manager().Repair(ctx)).Plan
			require.True(t, again.Empty(), "one repair was not enough:\n%v\nand then:\n%v", res.Plan, again)
		}
	})
}

// replaceLedger sets the ledger's keys, and returns them.
func (r *rig) replaceLedger(text string) map[string]string {
	text = strings.NewReplacer("<N>", r.row(wire.Switch, "N").UUID(), "<N2>", r.row(wire.Switch, "N2").UUID()).Replace(text)
	keys := map[string]string{}
	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, "=")
		storable := utf8.ValidString(line) && !strings.Contains(line, "\x00")
		if line != "" && storable && !strings.HasPrefix(key, ledger.QueuePrefix) { // a dead waiter only costs five seconds
			keys[key] = value
		}
	}
	r.update(wire.AddressSet, r.row(wire.AddressSet, ledger.Name(mainRouter)).UUID(), ovsdb.Row{"external_ids": wire.Map(keys)})
	return keys
}

func requireDisjoint(t *testing.T, leaks []leak.Leak) {
	for i, a := range leaks {
		require.NoError(t, a.Subnet().Validate())
		for _, b := range leaks[:i] {
			require.False(t, a.CIDR.Overlaps(b.CIDR), "%v overlaps %v", a, b)
		}
	}
}
