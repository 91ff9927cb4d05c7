package ovsclient

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// eachKindOfServer runs a test on a standalone server, a cluster's leader and a
// relay of one. source is the server that holds the database.
func eachKindOfServer(t *testing.T, test func(t *testing.T, server, source *lab.Server)) {
	t.Helper()
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		server := lab.StartServer(t)
		test(t, server, server)
	})
	t.Run("leader", func(t *testing.T) {
		t.Parallel()
		leader := lab.StartCluster(t, 1)[0] // nobody can depose it
		test(t, leader, leader)
	})
	t.Run("relay", func(t *testing.T) {
		t.Parallel()
		leader := lab.StartCluster(t, 1)[0]
		test(t, lab.StartRelay(t, leader.Address), leader)
	})
}

func TestNoReplyOvertakesAChange(t *testing.T) {
	t.Parallel()
	eachKindOfServer(t, func(t *testing.T, server, _ *lab.Server) {
		opts := Options{Address: server.Address, Reconnect: true}
		c, other := connect(t, opts), connect(t, opts)
		mirrors := []*mirror{follow(t, c, allSwitches), follow(t, c, allSwitches, allRouters)}
		for i := range 50 {
			own := addSwitch(t, c, fmt.Sprint("own", i))
			for _, m := range mirrors {
				require.NotNil(t, m.row(own), "its own write")
			}
			theirs := addSwitch(t, other, fmt.Sprint("other", i))
			lab.Transact(t, c)
			for _, m := range mirrors {
				require.NotNil(t, m.row(theirs), "another's write")
			}
		}
	})
}

func TestAStreamCatchesUpAfterAReconnection(t *testing.T) {
	t.Parallel()
	eachKindOfServer(t, func(t *testing.T, server, source *lab.Server) {
		other := connect(t, Options{Address: server.Address, Reconnect: true})
		// A server keeps no more history than it has rows.
		for range 20 {
			lab.Transact(t, other, wire.Insert(wire.AddressSet, wire.NewUUID(), ovsdb.Row{"name": wire.NewUUID()}))
		}
		network := listen(t)
		go network.relay(server)
		c := connect(t, Options{Address: "tcp:127.0.0.1:" + network.port(), Reconnect: true})
		m := follow(t, c, allSwitches, allRouters)
		const rounds = 3
		for i := range rounds {
			old := addSwitch(t, c, "old")
			network.cut(t, c)
			lab.Transact(t, other, wire.Update(wire.Switch, old, ovsdb.Row{"name": fmt.Sprint("renamed", i)}))
			addSwitch(t, other, fmt.Sprint("new", i))
			network.refuse.Store(false)
			lab.Transact(t, c)
			require.Equal(t, slices.Sorted(slices.Values(switches(t, other))), m.names())
		}
		if _, wholes := m.counts(); source.ClusterID == "" {
			assert.Equal(t, 1+rounds, wholes, "a standalone server has no history")
			return
		}
		before, wholes := m.counts()
		assert.Equal(t, 1, wholes, "it resumed each time")
		network.cut(t, c)
		network.refuse.Store(false)
		lab.Transact(t, c)
		after, _ := m.counts()
		assert.Equal(t, before, after, "a resumption that missed nothing is no batch")
	})
}

func TestAStreamResumesOnANewLeader(t *testing.T) {
	t.Parallel()
	members := lab.StartCluster(t, 3)
	c := connect(t, Options{Address: members[0].Address + "," + members[1].Address + "," + members[2].Address, Reconnect: true})
	var filler []ovsdb.Operation // a server keeps no more history than it has rows
	for range 20 {
		filler = append(filler, wire.Insert(wire.AddressSet, wire.NewUUID(), ovsdb.Row{"name": wire.NewUUID()}))
	}
	lab.Transact(t, c, filler...)
	m := follow(t, c, allSwitches, allRouters)
	addSwitch(t, c, "before")
	old, err := c.await(t.Context())
	require.NoError(t, err)

	lab.Leader(t, members).Kill()
	receive(t, old.finished)
	addSwitch(t, connect(t, c.opts), "after")
	catchUp(t, c)
	assert.Equal(t, []string{"after", "before"}, m.names())
	_, wholes := m.counts()
	assert.Equal(t, 1, wholes)
}

func TestAStreamStartsAfreshOnAClusterThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	first, second := lab.StartCluster(t, 1)[0], lab.StartCluster(t, 1)[0]
	c := connect(t, Options{Address: first.Address + "," + second.Address, Reconnect: true})
	m := follow(t, c, allSwitches)
	for range 10 { // so that the second's index is the lower
		addSwitch(t, c, "old")
	}
	addSwitch(t, connect(t, Options{Address: second.Address}), "new")
	first.Kill()
	catchUp(t, c)
	assert.Equal(t, []string{"new"}, m.names())
}

func TestAStreamOutlivesASchemaConversion(t *testing.T) {
	t.Parallel()
	eachKindOfServer(t, func(t *testing.T, server, source *lab.Server) {
		catchUp(t, connect(t, Options{Address: server.Address, Reconnect: true}))
		c := connect(t, Options{Address: server.Address}) // which could not reconnect
		addSwitch(t, c, "before")
		m := follow(t, c, allSwitches, allRouters)
		doomed := follow(t, c, wire.Select(wire.Switch, []string{"other_config"}))

		source.Convert(t, wire.Switch+".other_config")
		assert.ErrorContains(t, doomed.result(t), "other_config is not a valid column name")
		addSwitch(t, c, "after")
		assert.Equal(t, []string{"after", "before"}, m.names())
		_, wholes := m.counts()
		assert.Equal(t, 2, wholes)
	})
}

func TestSelectsOfOneTableAreUnited(t *testing.T) {
	t.Parallel()
	c := connect(t, Options{Address: lab.StartServer(t).Address})
	ids := map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		ids[name] = wire.NewUUID()
		lab.Transact(t, c, wire.Insert(wire.Switch, ids[name], ovsdb.Row{"name": name, "other_config": wire.Pair("k", "v"), "external_ids": wire.Pair("k", name)}))
	}
	named := wire.Select(wire.Switch, []string{"name"}, wire.Equal("name", "a"))
	tagged := wire.Select(wire.Switch, []string{"name", "other_config"}, wire.Includes("external_ids", wire.Pair("k", "b")))

	m := follow(t, c, named, tagged)
	assert.Equal(t, []string{"a", "b"}, m.names())
	assert.Equal(t, ovsdb.Row{"name": "a", "other_config": wire.Pair("k", "v")}, m.row(ids["a"]))
	assert.Equal(t, []string{"a", "b", "c"}, follow(t, c, named, allSwitches).names())
	assert.Equal(t, ovsdb.Row{}, follow(t, c, wire.Select(wire.Switch, nil)).row(ids["c"]), "only _uuid")

	everything := follow(t, c, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: wire.Switch, Where: []ovsdb.Condition{wire.Is(ids["c"])}})
	assert.Equal(t, []string{"c"}, everything.names())
	assert.Contains(t, everything.row(ids["c"]), "external_ids")
	assert.NotContains(t, everything.row(ids["c"]), "_uuid")
}

// ovsdb-server shares its bookkeeping among monitors of the same columns.
func TestStreamsOfTheSameColumnsKeepTheirOwnConditions(t *testing.T) {
	t.Parallel()
	c := connect(t, Options{Address: lab.StartServer(t).Address})
	for _, columns := range [][]string{{"name"}, nil} {
		where := func(conditions ...ovsdb.Condition) *mirror {
			return follow(t, c, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: wire.Switch, Columns: columns, Where: conditions})
		}
		first, second := wire.NewUUID(), wire.NewUUID()
		all, byUUID, byTag := where(), where(wire.Is(first)), where(wire.Includes("external_ids", wire.Pair("k", second)))
		lab.Transact(t, c,
			wire.Insert(wire.Switch, first, ovsdb.Row{"name": "first"}),
			wire.Insert(wire.Switch, second, ovsdb.Row{"name": "second", "external_ids": wire.Pair("k", second)}))
		assert.Subset(t, all.names(), []string{"first", "second"})
		assert.Equal(t, []string{"first"}, byUUID.names())
		assert.Equal(t, []string{"second"}, byTag.names())
	}
}

func TestALargeBatchComesInPieces(t *testing.T) {
	t.Parallel()
	c := connect(t, Options{Address: lab.StartServer(t).Address})
	var inserts []ovsdb.Operation
	for range 2*pieceRows + 1 {
		inserts = append(inserts, wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": "sw"}))
	}
	lab.Transact(t, c, inserts...)

	var sizes []int
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := c.Stream(ctx, []ovsdb.Operation{allSwitches}, func(_ bool, changes iter.Seq[ovsdb.TableUpdates2]) {
		cancel() // Stream must wait for this call all the same
		for range changes {
			break // which must not spoil the next loop
		}
		for piece := range changes {
			sizes = append(sizes, len(piece[wire.Switch]))
		}
	})
	assert.Equal(t, context.Canceled, err)
	assert.Equal(t, []int{pieceRows, pieceRows, 1}, sizes)
}

func TestNothingIsDeliveredAfterStreamReturns(t *testing.T) {
	t.Parallel()
	c := connect(t, Options{Address: lab.StartServer(t).Address})
	lasting := follow(t, c, allSwitches)
	var late atomic.Int32
	for range 50 {
		var returned atomic.Bool
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			defer cancel()
			_, err := c.Transact(ctx, wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": "during"}))
			assert.NoError(t, err)
		}()
		err := c.Stream(ctx, []ovsdb.Operation{allSwitches}, func(bool, iter.Seq[ovsdb.TableUpdates2]) {
			if returned.Load() {
				late.Add(1)
			}
		})
		returned.Store(true)
		require.ErrorIs(t, err, context.Canceled)
		addSwitch(t, c, "after")
	}
	assert.Zero(t, late.Load())
	assert.Len(t, lasting.names(), 100)
}

func TestAStreamThatCannotGoOnSaysWhy(t *testing.T) {
	t.Parallel()
	server := lab.StartServer(t)
	once, lasting := connect(t, Options{Address: server.Address}), connect(t, Options{Address: server.Address, Reconnect: true})
	for want, selects := range map[string][]ovsdb.Operation{
		"at least one select":               nil,
		"only selects":                      {wire.Insert(wire.Switch, wire.NewUUID(), nil)},
		"may have only one":                 {wire.Select(wire.Switch, nil, wire.Equal("name", "a"), wire.Equal("name", "b"))},
		"colour is not a valid column name": {wire.Select(wire.Switch, []string{"colour"})},
		"no table named Hub":                {allSwitches, wire.Select("Hub", nil)},
	} {
		assert.ErrorContains(t, lasting.Stream(t.Context(), selects, nil), want)
	}

	lost, closed := follow(t, once, allSwitches), follow(t, lasting, allSwitches)
	server.Kill()
	assert.ErrorIs(t, lost.result(t), errLost)
	assert.ErrorIs(t, once.Stream(t.Context(), []ovsdb.Operation{allSwitches}, nil), errLost)
	lasting.Close()
	assert.ErrorIs(t, closed.result(t), errClosed)
}
