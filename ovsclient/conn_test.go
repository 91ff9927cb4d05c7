package ovsclient

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

func TestEveryFormOfAddressReachesAStandaloneServer(t *testing.T) {
	server := lab.StartServer(t, "--remote=ptcp:0:127.0.0.1")
	addSwitch(t, connect(t, Options{Address: server.Address}), "sw")

	dir := lab.SocketDir(t)
	t.Setenv("OVS_RUNDIR", dir)
	require.NoError(t, os.Symlink(strings.TrimPrefix(server.Address, "unix:"), filepath.Join(dir, "a b%?#.sock")))
	for _, address := range []string{
		"tcp:127.0.0.1:" + server.Port(t),
		"unix:a b%?#.sock",
		"unix:gone.sock, " + server.Address,
	} {
		assert.Equal(t, []string{"sw"}, switches(t, connect(t, Options{Address: address})), address)
	}

	_, err := try(t, Options{Address: "unix:gone.sock,unix:lost.sock"}, patient)
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.NotErrorIs(t, err, ErrOptions)
	assert.Regexp(t, `^connecting to OVN_Northbound: .*gone\.sock.*; .*lost\.sock.*$`, err.Error())
	_, err = try(t, Options{Address: server.Address, Database: Southbound}, patient)
	assert.ErrorContains(t, err, "database OVN_Southbound not found")
}

func TestCertificatesOfOvsPkiAreVerifiedByTheirChain(t *testing.T) {
	t.Parallel()
	theirs, ours := lab.PKI(t)
	server := lab.StartServer(t, "--remote=pssl:0:127.0.0.1",
		"--private-key="+theirs.PrivateKey, "--certificate="+theirs.Certificate, "--ca-cert="+ours.Issuer)
	good := Options{
		Address:    "ssl:127.0.0.1:" + server.Port(t),
		PrivateKey: ours.PrivateKey, Certificate: ours.Certificate, CACert: theirs.Issuer,
	}
	c := connect(t, good)
	addSwitch(t, c, "sw")
	assert.Equal(t, []string{"sw"}, switches(t, c))

	for want, spoil := range map[string]func(*Options){
		"does not vouch for the server": func(o *Options) { o.CACert = ours.Issuer },
		"its CA signed our certificate": func(o *Options) { o.PrivateKey, o.Certificate = theirs.PrivateKey, theirs.Certificate },
		"not over ssl:":                 func(o *Options) { o.Address = "tcp:127.0.0.1:" + server.Port(t) },
		"does not match":                func(o *Options) { o.PrivateKey = theirs.PrivateKey },
		"holds no certificate":          func(o *Options) { o.CACert = ours.PrivateKey },
	} {
		opts := good
		spoil(&opts)
		_, err := try(t, opts, patient)
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyAClustersLeaderWillDo(t *testing.T) {
	t.Parallel()
	members := lab.StartCluster(t, 3)
	all := members[2].Address + ", " + members[1].Address + ",cid:" + members[0].ClusterID + "," + members[0].Address
	c := connect(t, Options{Address: all, Reconnect: true})
	addSwitch(t, c, "before")

	var leader *lab.Server
	for _, m := range members {
		connect(t, Options{Address: m.Address, AnyMember: true})
		if _, err := try(t, Options{Address: m.Address}, patient); err == nil {
			require.Nil(t, leader, "two members were taken for the leader")
			leader = m
		} else {
			assert.ErrorContains(t, err, "not its cluster's leader")
		}
	}
	require.NotNil(t, leader)
	_, err := try(t, Options{Address: leader.Address + ",cid:" + wire.NewUUID()}, patient)
	assert.ErrorContains(t, err, "not a member of cluster")

	leader.Kill()
	eventually(t, "a transaction reaches the new leader", func() bool {
		_, err := c.Transact(t.Context())
		return err == nil
	})
	assert.Equal(t, []string{"before"}, switches(t, c))
}

func TestASilentServerDoesNotHoldUpDial(t *testing.T) {
	t.Parallel()
	silent := "tcp:127.0.0.1:" + listen(t).port()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := Dial(ctx, Options{Address: silent, Database: Northbound})
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	hasty := patient
	hasty.dialTimeout = 500 * time.Millisecond
	c, err := try(t, Options{Address: silent + "," + lab.StartServer(t).Address, Reconnect: true}, hasty)
	require.NoError(t, err)
	eventually(t, "the next member is tried", c.Connected)
}

func TestReconnectOutlivesTheServer(t *testing.T) {
	t.Parallel()
	server := lab.StartServer(t)
	once := connect(t, Options{Address: server.Address})
	addSwitch(t, once, "sw")
	server.Kill()
	_, err := once.Transact(t.Context())
	require.Error(t, err)
	eventually(t, "the loss is noticed", func() bool { return !once.Connected() })

	c := connect(t, Options{Address: server.Address, Reconnect: true})
	assert.False(t, c.Connected())
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = c.Transact(ctx, wire.Insert(wire.Switch, wire.NewUUID(), ovsdb.Row{"name": "late"}))
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	for range 3 {
		server.Start(t)
		assert.Equal(t, []string{"sw"}, switches(t, c), "a transaction waits for the connection")
		server.Kill()
		eventually(t, "the loss is noticed", func() bool { return !c.Connected() })
	}
	c.Close()
	_, err = c.Transact(t.Context())
	assert.ErrorIs(t, err, errClosed)
}

func TestATransactionDoesNotWaitForeverForAConnection(t *testing.T) {
	hasty := patient
	hasty.grace = time.Millisecond
	c, err := try(t, Options{Address: "unix:" + filepath.Join(lab.SocketDir(t), "gone.sock"), Reconnect: true}, hasty)
	require.NoError(t, err)
	_, err = c.Transact(t.Context())
	assert.ErrorContains(t, err, "not connected to OVN_Northbound")
}

func TestADeadPeerIsNoticed(t *testing.T) {
	t.Parallel()
	network := listen(t)
	go network.relay(lab.StartServer(t))
	hasty := patient
	hasty.probeTimeout, hasty.dialTimeout = 500*time.Millisecond, time.Second
	c, err := try(t, Options{Address: "tcp:127.0.0.1:" + network.port(), Reconnect: true}, hasty)
	require.NoError(t, err)
	s, err := c.await(t.Context())
	require.NoError(t, err)

	network.mute.Store(true)
	_, err = s.transact(t.Context())
	assert.ErrorContains(t, err, "did not answer")
	network.mute.Store(false)
	eventually(t, "it reconnects", c.Connected)
}

// Otherwise a prompt retry would go to the dead connection, and fail too.
func TestALossIsKnownOnceATransactionHasFailed(t *testing.T) {
	t.Parallel()
	server := lab.StartServer(t)
	never := wire.Exists(wire.Switch, wire.NewUUID())
	never.Timeout = nil
	for range 10 {
		c := connect(t, Options{Address: server.Address})
		connected := make(chan bool)
		go func() {
			_, err := c.Transact(t.Context(), never)
			connected <- err == nil || c.Connected()
		}()
		switches(t, c) // time for the other to be sent, though either order must pass
		server.Kill()
		assert.False(t, <-connected)
		server.Start(t)
	}
}

func TestASessionEndsWhenItsLeaderResigns(t *testing.T) {
	t.Parallel()
	members := lab.StartCluster(t, 3)
	leader := lab.Leader(t, members)
	strict, lax := connect(t, Options{Address: leader.Address}), connect(t, Options{Address: leader.Address, AnyMember: true})
	leader.Resign(t)
	eventually(t, "the resignation is noticed", func() bool { return !strict.Connected() })
	_, err := strict.Transact(t.Context())
	assert.ErrorIs(t, err, errFollower)
	addSwitch(t, lax, "sw")
}

// A server drops a TCP client that leaves its echo unanswered.
func TestAnEchoIsAnswered(t *testing.T) {
	ours, theirs := net.Pipe()
	newSession(t.Context(), member{}, Northbound).run(ours, patient, false)
	require.NoError(t, theirs.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(theirs, `{"id":"echo","method":"echo","params":[]}`)
	require.NoError(t, err)
	var reply json.RawMessage
	require.NoError(t, json.NewDecoder(theirs).Decode(&reply))
	assert.JSONEq(t, `{"id":"echo","result":[],"error":null}`, string(reply))
}
