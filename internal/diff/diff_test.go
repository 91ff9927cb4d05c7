package diff_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/wire"
)

var mark = nb.Value{{Key: ledger.MarkRouter, Value: nbtest.Router}}

// converge commits a plan that makes our router ports the wanted ones, and returns
// its steps. It also checks that the plan predicts the rows that it leads to.
func converge(t *testing.T, c *nbtest.Cloud, want ...diff.Row) (steps []string) {
	t.Helper()
	rows := c.Snapshot()
	txn := diff.New(rows, &diff.Facts{}, true)
	txn.Converge(diff.Group{Have: rows.Ours(wire.RouterPort), Want: want, Mark: mark, Settled: true})
	plan := txn.Plan()
	c.Do(append(plan.Guards, plan.Writes...)...)
	requireSameRows(t, c.Snapshot(), rows.With(plan.Change))
	for _, s := range plan.Steps {
		steps = append(steps, fmt.Sprint(s.Action, " ", s.Object, [...]string{"", ": missing", ": altered", ": orphaned", ": outdated"}[s.Damage]))
	}
	return steps
}

func requireSameRows(t *testing.T, want, got *nb.Snapshot) {
	t.Helper()
	for _, table := range []string{wire.Router, wire.RouterPort, wire.StaticRoute, wire.GatewayChassis} {
		columns := func(s *nb.Snapshot) (rows []string) {
			for _, row := range s.Table(table) {
				rows = append(rows, fmt.Sprint(row.UUID(), row.Encode()))
			}
			return rows
		}
		require.Equal(t, columns(want), columns(got), table)
	}
}

func port(c *nbtest.Cloud, note string, chassis ...string) diff.Row {
	row := diff.Row{
		Table: wire.RouterPort, Parent: c.Row(wire.Router, nbtest.Router).UUID(),
		Columns: nb.Columns{"name": nb.Set("p"), "mac": nb.Set("02:00:00:00:00:09"), "networks": nil, "external_ids": mark},
		Notes:   nb.Value{{Key: "note", Value: note}},
	}
	for _, name := range chassis {
		row.Children = append(row.Children, diff.Row{Table: wire.GatewayChassis, Columns: nb.Columns{
			"name": nb.Set("p-" + name), "chassis_name": nb.Set(name), "priority": nb.Set("1"),
		}})
	}
	return row
}

func TestARowIsMadeKeptReplacedAndRemoved(t *testing.T) {
	c := nbtest.New(t)
	pristine := c.DB.Dump()
	replaced := []string{`remove router port "p": altered`, `add router port "p"`}
	assert.Equal(t, []string{`add router port "p": missing`}, converge(t, c, port(c, "1", "a", "b")))
	assert.Empty(t, converge(t, c, port(c, "1", "b", "a")))

	c.SetKey(c.Row(wire.RouterPort, "p"), "external_ids", "theirs", "kept")
	assert.Equal(t, []string{`change the copy of the record on router port "p": outdated`}, converge(t, c, port(c, "2", "a", "b")))
	assert.Equal(t, "kept", c.Row(wire.RouterPort, "p").ExternalID("theirs"))

	assert.Equal(t, replaced, converge(t, c, port(c, "2", "a")), "a child fewer")
	c.Set(c.Row(wire.GatewayChassis, "p-a"), "priority", "5")
	assert.Equal(t, replaced, converge(t, c, port(c, "2", "a")), "an altered child")
	c.Set(c.Row(wire.RouterPort, "p"), "networks", "192.0.2.1/24")
	assert.Equal(t, replaced, converge(t, c, port(c, "2", "a")), "a column that must be empty")

	assert.Equal(t, []string{`remove router port "p": orphaned`}, converge(t, c))
	assert.Equal(t, pristine, c.DB.Dump())
}

func TestARowOnTheWrongParentIsReplaced(t *testing.T) {
	c := nbtest.New(t)
	elsewhere := port(c, "1")
	elsewhere.Parent = c.Row(wire.Router, "R").UUID()
	converge(t, c, elsewhere)
	assert.Len(t, converge(t, c, port(c, "1")), 2)
	assert.Equal(t, nbtest.Router, c.Snapshot().RouterOf(nb.RouterPort{Row: c.Row(wire.RouterPort, "p")}).Name())
}

func TestEditsOfOneColumnAreOneOperationThatSparesTheRest(t *testing.T) {
	c := nbtest.New(t)
	c.Route(nbtest.Router, "192.0.2.0/24", "203.0.113.9")
	rows := c.Snapshot()
	router, route := rows.BGPRouter().Row, rows.BGPRouter().Routes[0].Row
	txn := diff.New(rows, &diff.Facts{}, true)
	txn.Edit(
		diff.Edit{Row: router, Column: "options", Add: nb.Value{{Key: nb.OptDynamicRouting, Value: "false"}}},
		diff.Edit{Row: router, Column: "options", Remove: nb.Set(nb.OptRedistribute)},
		diff.Edit{Row: route, Column: "output_port", Add: nb.Set(nbtest.Provider)})
	plan := txn.Plan()
	require.Len(t, plan.Writes, 2)
	assert.Empty(t, plan.Steps)

	c.SetKey(router, "options", "theirs", "later")
	c.Do(append(plan.Guards, plan.Writes...)...)
	assert.Equal(t, nb.Map(map[string]string{nb.OptDynamicRouting: "false", "theirs": "later"}), c.Row(wire.Router, nbtest.Router).Get("options"))
	assert.Equal(t, nbtest.Provider, c.Row(wire.StaticRoute, "192.0.2.0/24").Text("output_port"))
}

func TestAnEditOfARowThatIsGoneFails(t *testing.T) {
	c := nbtest.New(t)
	rows := c.Snapshot()
	txn := diff.New(rows, &diff.Facts{}, false)
	txn.Edit(diff.Edit{Row: rows.Named(wire.Router, "R2")[0], Column: "options", Add: mark})
	plan := txn.Plan()
	c.DeleteRouter("R2")
	_, err := c.Try(append(plan.Guards, plan.Writes...)...)
	require.ErrorContains(t, err, "timed out")
}

func TestADryRunSeesThatANewNameIsTaken(t *testing.T) {
	c := nbtest.New(t)
	txn := diff.New(c.Snapshot(), &diff.Facts{}, true)
	txn.Converge(diff.Group{Want: []diff.Row{port(c, "1")}})
	free := txn.Plan().FreeNames
	c.Do(free...)
	c.Add(c.Row(wire.Router, "R"), wire.RouterPort, nb.Columns{"name": nb.Set("p")})
	_, err := c.Try(free...)
	require.ErrorContains(t, err, "timed out")
}
