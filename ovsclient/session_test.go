package ovsclient

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// These tests play the server's part, for orders of events that a real one
// cannot be made to give. They run on synctest's clock, so a sleep takes no time.

var scripted = timing{probeAfter: 5 * time.Second, probeTimeout: 30 * time.Second}

// A peer is the far end of a Conn's only session.
type peer struct {
	t    *testing.T
	conn net.Conn
	in   *json.Decoder
}

func newPeer(t *testing.T) (*Conn, peer) {
	ours, theirs := net.Pipe()
	s := newSession(t.Context(), member{}, Northbound)
	s.run(ours, scripted, true)
	return &Conn{session: s, streams: map[uint64]*stream{}}, peer{t, theirs, json.NewDecoder(theirs)}
}

type request struct {
	ID     int
	Method string
	Params []any
}

func (p peer) expect(method string) (r request) {
	p.t.Helper()
	require.NoError(p.t, p.in.Decode(&r))
	require.Equal(p.t, method, r.Method)
	return r
}

func (p peer) send(format string, args ...any) {
	p.t.Helper()
	_, err := fmt.Fprintf(p.conn, format, args...)
	require.NoError(p.t, err)
}

func (p peer) reply(to request, result string) {
	p.t.Helper()
	p.send(`{"id":%d,"error":null,"result":%s}`, to.ID, result)
}

const (
	someTransaction = "11111111-1111-1111-1111-111111111111"
	noRows          = `[false,"` + someTransaction + `",{}]`
)

// start runs a stream, and returns the request for its monitor and where its error goes.
func (p peer) start(ctx context.Context, c *Conn, deliver func(bool, iter.Seq[ovsdb.TableUpdates2])) (request, <-chan error) {
	p.t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- c.Stream(ctx, []ovsdb.Operation{allSwitches}, deliver) }()
	return p.expect("monitor_cond_since"), ended
}

func transactAside(ctx context.Context, c *Conn) <-chan error {
	done := make(chan error, 1)
	go func() { _, err := c.Transact(ctx); done <- err }()
	return done
}

func TestAReplyWaitsForMonitorsThatWereCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		wholes := 0
		var monitors [2]request
		for i := range monitors {
			monitors[i], _ = server.start(t.Context(), c, func(whole bool, _ iter.Seq[ovsdb.TableUpdates2]) {
				assert.True(t, whole)
				wholes++
			})
			server.reply(monitors[i], noRows)
		}
		done := transactAside(t.Context(), c)
		transaction := server.expect("transact")
		for _, m := range monitors {
			server.send(`{"id":null,"method":"monitor_canceled","params":[%v]}`, m.Params[1])
		}
		server.reply(transaction, "[]")
		for range monitors {
			again := server.expect("monitor_cond_since")
			assert.Equal(t, noTransaction, again.Params[3])
			synctest.Wait()
			require.Empty(t, done)
			server.reply(again, noRows)
		}
		require.NoError(t, <-done)
		assert.Equal(t, 4, wholes)
	})
}

func TestEveryRowComesInStepsAndIsDeliveredAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		m := &mirror{}
		named := func(name string) ovsdb.Operation {
			return wire.Select(wire.Switch, []string{"name"}, wire.Equal("name", name))
		}
		go func() { _ = c.Stream(t.Context(), []ovsdb.Operation{named("a"), named("b"), allRouters}, m.deliver) }()
		first := server.expect("monitor_cond_since")
		assert.Equal(t, "map[Logical_Router:[map[columns:[name] where:[false]]] Logical_Switch:[map[columns:[name] where:[false]]]]", fmt.Sprint(first.Params[2]))
		done := transactAside(t.Context(), c)
		server.reply(server.expect("transact"), "[]")
		server.reply(first, noRows)

		for _, step := range []struct{ asked, sent string }{
			{"map[Logical_Router:[map[where:[true]]]]", `{}`},
			{"map[Logical_Switch:[map[where:[[name == a]]]]]", `{"1":{"insert":{"name":"a"}},"2":{"insert":{"name":"a"}}}`},
			{"map[Logical_Switch:[map[where:[[name == a] [name == b]]]]]", `{"1":{"delete":null},"3":{"insert":{"name":"b"}}}`},
		} {
			change := server.expect("monitor_cond_change")
			assert.Equal(t, step.asked, fmt.Sprint(change.Params[2]))
			server.send(`{"id":null,"method":"update3","params":[%v,%q,{"Logical_Switch":%s}]}`, first.Params[1], someTransaction, step.sent)
			synctest.Wait()
			require.Empty(t, m.names())
			require.Empty(t, done, "a reply overtook the rows")
			server.reply(change, "{}")
		}
		const latest = "22222222-2222-2222-2222-222222222222"
		where := server.expect("monitor_cond_since")
		server.expect("monitor_cancel")
		server.reply(where, `[false,"`+latest+`",{}]`)
		require.NoError(t, <-done)
		assert.Equal(t, []string{"a", "b"}, m.names())
		assert.Equal(t, 1, m.batches)
		assert.Equal(t, latest, c.streams[1].since, "it must resume from after the last step")
	})
}

func TestAMonitorThatIsCancelledWhileLoadingFreesItsID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		monitor, _ := server.start(t.Context(), c, func(bool, iter.Seq[ovsdb.TableUpdates2]) {})
		server.send(`{"id":null,"method":"monitor_canceled","params":[%v]}`, monitor.Params[1])
		assert.Equal(t, []any{monitor.Params[1]}, server.expect("monitor_cancel").Params)
		server.expect("monitor_cond_since")
	})
}

func TestAStreamThatEndsCancelsItsMonitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		ctx, cancel := context.WithCancel(t.Context())
		monitor, ended := server.start(ctx, c, func(bool, iter.Seq[ovsdb.TableUpdates2]) { t.Error("a batch came after the end") })
		cancel()
		assert.Equal(t, context.Canceled, <-ended)
		server.reply(monitor, noRows)
		assert.Equal(t, []any{monitor.Params[1]}, server.expect("monitor_cancel").Params)
		synctest.Wait()
		assert.True(t, c.Connected())
	})
}

func TestAMalformedRowEndsItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		monitor, ended := server.start(t.Context(), c, func(_ bool, changes iter.Seq[ovsdb.TableUpdates2]) {
			for piece := range changes {
				t.Errorf("it yielded %v", piece)
			}
		})
		server.reply(monitor, `[false,"`+someTransaction+`",{"Logical_Switch":{"id":{"upsert":{}}}}]`)
		assert.ErrorContains(t, <-ended, `"upsert" is not a kind of update`)
	})
}

func TestAnIdleSessionProbesWithEcho(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		start := time.Now()
		for range 3 {
			server.reply(server.expect("echo"), "[]")
		}
		assert.Equal(t, 3*scripted.probeAfter, time.Since(start))

		server.expect("echo")
		start = time.Now()
		<-c.session.finished
		assert.Equal(t, scripted.probeTimeout, time.Since(start))
		assert.ErrorContains(t, context.Cause(c.session.alive), "did not answer for 30s")
	})
}

func TestAReplyThatTricklesInIsASignOfLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		done := transactAside(t.Context(), c)
		reply := fmt.Sprintf(`{"id":%d,"error":null,"result":[]}`, server.expect("transact").ID)
		go func() { _, _ = io.Copy(io.Discard, server.conn) }() // no echo is ever answered
		for _, b := range reply {
			time.Sleep(scripted.probeTimeout)
			server.send("%c", b)
		}
		assert.NoError(t, <-done)
	})
}

func TestASlowConsumerIsNotHeldAgainstTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := newPeer(t)
		monitor, _ := server.start(t.Context(), c, func(bool, iter.Seq[ovsdb.TableUpdates2]) { time.Sleep(time.Hour) })
		start := time.Now()
		server.reply(monitor, noRows)
		server.expect("echo")
		assert.Equal(t, time.Hour+scripted.probeAfter, time.Since(start))
		assert.True(t, c.Connected())
	})
}
