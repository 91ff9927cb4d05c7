package lifecycle_test

import (
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

func TestAManagerThatLostARaceSeesWhatTheWinnerDid(t *testing.T) {
	sibling, rival := subnetViaR("sibling", "10.0.3.0/24", "N2"), subnetViaR("rival", "10.0.2.0/25", "N")
	wipeRoutes := func(r *rig) { r.cloud.WipeRoutes(mainRouter) }
	wipeStatic := func(r *rig) {
		for _, port := range r.rows(wire.RouterPort) {
			r.update(wire.RouterPort, port.UUID(), ovsdb.Row{"options": wire.Map(nil)})
		}
	}
	dropRecord := func(r *rig) {
		lab.Transact(r.test, r.db, wire.Mutate(wire.AddressSet, wire.Equal("name", ledger.Name(mainRouter)), wire.Remove("external_ids", wire.Set(ledger.LeakPrefix+"S2"))))
	}
	for name, c := range map[string]struct {
		hosts        bool
		damage, edit func(*rig) // we see the first; the second follows their call
		theirs, ours managerCall
		leaked       []string
		refusal      error
	}{
		"they leak another network":       {theirs: enabling(rigS2), ours: enabling(subnetViaR("T", "10.0.4.0/24", "N")), leaked: []string{"S", "S2", "T"}},
		"we overlap theirs":               {theirs: enabling(rigS2), ours: enabling(rival), leaked: []string{"S", "S2"}, refusal: leak.ErrOverlap},
		"we end theirs":                   {theirs: enabling(rigS2), ours: disabling("S2"), leaked: []string{"S"}},
		"we share their switch":           {theirs: enabling(rigS2), ours: enabling(sibling), leaked: []string{"S", "S2", "sibling"}},
		"they restore our route":          {damage: wipeRoutes, theirs: repairing, ours: disabling("S")},
		"they restore the provider":       {damage: wipeStatic, theirs: repairing, ours: disabling("S")},
		"their record is removed by hand": {theirs: enabling(rigS2), edit: dropRecord, ours: enabling(rival), leaked: []string{"S", "rival"}},
		"they add a link":                 {hosts: true, theirs: enabling(rigS2), ours: disabling("S"), leaked: []string{"S2"}},
		"they reserve our range": {
			theirs: configuring(func(s *leak.Settings) { s.Reserved = append(s.Reserved, rigS2.CIDR) }),
			ours:   enabling(rigS2), leaked: []string{"S"}, refusal: leak.ErrOverlap,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			they := r.manager(rigS)
			if !c.hosts {
				r.ok(they.Apply(t.Context(), leak.Settings{Advertise: leak.Prefixes}, []leak.Subnet{rigS}))
			}
			if c.damage != nil {
				c.damage(r)
			}
			we := r.manager()
			_, err := we.Leaks(t.Context())
			require.NoError(t, err)
			r.ok(c.theirs(t.Context(), they))
			if c.edit != nil {
				c.edit(r)
			}

			_, err = c.ours(t.Context(), we)
			require.ErrorIs(t, err, c.refusal)
			require.ElementsMatch(t, c.leaked, r.leaked())
			if c.leaked == nil {
				require.NotContains(t, r.db.Dump(), "static\"", "the provider port still redistributes")
			}
		})
	}
}
