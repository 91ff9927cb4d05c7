package bench

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// clientPorts is how many switch ports the clients' database holds, and how
// many rows their large write inserts.
const clientPorts = 20_000

// portModel is what libovsdb's cache keeps of a switch port.
type portModel struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Type        string            `ovsdb:"type"`
	Addresses   []string          `ovsdb:"addresses"`
	Options     map[string]string `ovsdb:"options"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

var selectPorts = wire.Select(wire.SwitchPort, []string{"name", "type", "addresses", "options", "external_ids"})

// BenchmarkClient gives the same work to ovsclient and, as the yardstick, to
// libovsdb's client. The elapsed time includes the server's. The CPU time and
// the bytes allocated are the client's own.
func BenchmarkClient(b *testing.B) {
	ovn := lab.Start(b, lab.Options{NoNorthd: true, Load: lab.BigCloud(lab.BigCloudOptions{Networks: clientPorts / 10})})
	ours, theirs := dialOurs(b, ovn.NB), dialTheirs(b, ovn.NB)
	ports := wire.Rows(lab.Transact(b, ours, selectPorts)[0])

	b.Run("read", func(b *testing.B) {
		var own, yardstick cost
		read := func(db lab.Transactor) { require.Len(b, lab.Transact(b, db, selectPorts)[0].Rows, len(ports)) }
		for b.Loop() {
			own.measure(b, func() { read(ours) })
			yardstick.measure(b, func() { read(theirs) })
		}
		own.report(b, yardstick)
	})

	b.Run("write", func(b *testing.B) {
		var own, yardstick cost
		var inserts []ovsdb.Operation
		for i := range clientPorts {
			inserts = append(inserts, wire.Insert(wire.AddressSet, wire.NewUUID(), ovsdb.Row{
				"name": fmt.Sprint("set", i), "addresses": wire.Set("10.0.0.1", "10.0.0.2"),
				"external_ids": wire.Map(map[string]string{"owner": "bench", "id": wire.NewUUID()}),
			}))
		}
		undo := ovsdb.Operation{Op: ovsdb.OperationDelete, Table: wire.AddressSet, Where: []ovsdb.Condition{wire.Includes("external_ids", wire.Pair("owner", "bench"))}}
		for b.Loop() {
			own.measure(b, func() { lab.Transact(b, ours, inserts...) })
			lab.Transact(b, ours, undo)
			yardstick.measure(b, func() { lab.Transact(b, theirs, inserts...) })
			lab.Transact(b, ours, undo)
		}
		own.report(b, yardstick)
	})

	// change gives 1,000 ports a new type, one by one, and checks that the
	// client's copy has each change when its transaction returns.
	change := func(b *testing.B, db lab.Transactor, typeOf func(uuid string) string) {
		kind := wire.NewUUID()
		for _, port := range ports[:1000] {
			lab.Transact(b, db, wire.Update(wire.SwitchPort, port.UUID(), ovsdb.Row{"type": kind}))
			require.Equal(b, kind, typeOf(port.UUID()))
		}
	}
	b.Run("start-following", func(b *testing.B) {
		var own, yardstick cost
		for b.Loop() {
			c, l := dialOurs(b, ovn.NB), dialTheirs(b, ovn.NB)
			own.measure(b, func() { followOurs(b, c) })
			c.Close()
			yardstick.measure(b, func() { followTheirs(b, l) })
			l.Close()
		}
		own.report(b, yardstick)
	})
	b.Run("follow", func(b *testing.B) {
		var own, yardstick cost
		for b.Loop() { // only one follows at a time, or it would pay for the other
			c := dialOurs(b, ovn.NB)
			typeOf := followOurs(b, c)
			own.measure(b, func() { change(b, c, typeOf) })
			c.Close()
			l := dialTheirs(b, ovn.NB)
			typeOf = followTheirs(b, l)
			yardstick.measure(b, func() { change(b, l, typeOf) })
			l.Close()
		}
		own.report(b, yardstick)
	})
}

func dialOurs(b *testing.B, address string) *ovsclient.Conn {
	b.Helper()
	c, err := ovsclient.Dial(b.Context(), ovsclient.Options{Address: address})
	require.NoError(b, err)
	b.Cleanup(c.Close)
	return c
}

func dialTheirs(b *testing.B, address string) client.Client {
	b.Helper()
	ports, err := model.NewClientDBModel(ovsclient.Northbound, map[string]model.Model{wire.SwitchPort: &portModel{}})
	require.NoError(b, err)
	quiet := logr.Discard()
	c, err := client.NewOVSDBClient(ports, client.WithEndpoint(address), client.WithLogger(&quiet))
	require.NoError(b, err)
	require.NoError(b, c.Connect(b.Context()))
	b.Cleanup(c.Close)
	return c
}

// followOurs keeps a copy of the ports until c closes. It returns once it has
// them all, with a function that looks up a port's type. The copy is untyped,
// and applies only the changes that the benchmark makes.
func followOurs(b *testing.B, c *ovsclient.Conn) (typeOf func(uuid string) string) {
	b.Helper()
	var mu sync.Mutex
	rows := map[string]ovsdb.Row{}
	started, start := context.WithCancelCause(b.Context())
	go func() {
		start(c.Stream(b.Context(), []ovsdb.Operation{selectPorts}, func(_ bool, changes iter.Seq[ovsdb.TableUpdates2]) {
			mu.Lock()
			defer mu.Unlock()
			for piece := range changes {
				for uuid, update := range piece[wire.SwitchPort] {
					if update.Initial != nil {
						rows[uuid] = *update.Initial
					} else {
						maps.Copy(rows[uuid], *update.Modify)
					}
				}
			}
			start(nil)
		}))
	}()
	<-started.Done()
	require.Equal(b, context.Canceled, context.Cause(started))
	return func(uuid string) string {
		mu.Lock()
		defer mu.Unlock()
		return wire.Row(rows[uuid]).String("type")
	}
}

// followTheirs is followOurs with libovsdb's cache as the copy.
func followTheirs(b *testing.B, c client.Client) (typeOf func(uuid string) string) {
	b.Helper()
	var p portModel
	_, err := c.Monitor(b.Context(), c.NewMonitor(client.WithTable(&p, &p.Name, &p.Type, &p.Addresses, &p.Options, &p.ExternalIDs)))
	require.NoError(b, err)
	return func(uuid string) string {
		port, ok := c.Cache().Table(wire.SwitchPort).Row(uuid).(*portModel)
		require.True(b, ok)
		return port.Type
	}
}

// cost is what one client spent on its turns.
type cost struct {
	elapsed, cpu laps
	allocated    float64 // bytes, in all
}

func (c *cost) measure(b *testing.B, f func()) {
	b.Helper()
	spent := func() (cpu time.Duration, allocated uint64) {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), m.TotalAlloc
	}
	runtime.GC()
	cpuBefore, allocatedBefore := spent()
	c.elapsed.timeHot(f)
	cpu, allocated := spent()
	c.cpu = append(c.cpu, cpu-cpuBefore)
	c.allocated += float64(allocated - allocatedBefore)
}

func (c *cost) report(b *testing.B, yardstick cost) {
	b.Helper()
	figures(b, map[string]float64{
		"ms": c.elapsed.ms(), "x-libovsdb": c.elapsed.ms() / yardstick.elapsed.ms(),
		"cpu-ms": c.cpu.ms(), "cpu-x-libovsdb": c.cpu.ms() / yardstick.cpu.ms(),
		"alloc-MB": c.allocated / float64(len(c.cpu)) / 1e6, "alloc-x-libovsdb": c.allocated / yardstick.allocated,
	})
}
