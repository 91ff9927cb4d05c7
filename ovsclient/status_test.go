package ovsclient

import (
	"maps"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// leading returns the status of a healthy leader, with some columns changed.
func leading(changes status) status {
	s := status{"model": "clustered", "schema": "{}", "connected": true, "leader": true, "cid": "one", "index": 10.0}
	maps.Copy(s, changes)
	return s
}

func newJudge(leaderOnly bool) *judge {
	return &judge{leaderOnly: leaderOnly, patience: time.Minute, progress: map[string]progress{}}
}

func TestWhichServersWillDo(t *testing.T) {
	for _, c := range []struct {
		differs               status
		leaderOnly, anyMember error
	}{
		{nil, nil, nil},
		{status{"leader": false}, errFollower, nil},
		{status{"connected": false}, errNoQuorum, errNoQuorum},
		{status{"schema": nil}, errNotJoined, errNotJoined},
		{status{"model": "relay"}, errRelay, nil},
		{status{"model": "relay", "connected": false}, errNoSource, errNoSource},
		{status{"model": "relay", "schema": nil}, errNoSource, errNoSource},
		{status{"model": "standalone", "leader": false}, nil, nil},
		{status{"model": "standalone", "schema": nil}, errNoSchema, errNoSchema},
	} {
		assert.Equal(t, c.leaderOnly, newJudge(true).check(leading(c.differs), false), "%v", c.differs)
		assert.Equal(t, c.anyMember, newJudge(false).check(leading(c.differs), false), "%v", c.differs)
	}
}

func TestAnIndexMayGoBackOnlyWithItsWholeCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJudge(false)
		check := func(changes status) error { return j.check(leading(changes), false) }
		staleLeader, staleFollower := status{"index": 9.0}, status{"index": 9.0, "leader": false}
		require.NoError(t, check(nil))
		assert.NoError(t, check(status{"index": 2.0, "cid": "another"}))
		assert.Equal(t, errBehind, check(staleLeader))

		time.Sleep(j.patience)
		require.NoError(t, check(nil), "the leader has caught up")
		assert.Equal(t, errBehind, check(staleLeader), "so the wait begins again")

		time.Sleep(j.patience)
		assert.Equal(t, errBehind, check(staleFollower), "a follower is never believed")
		assert.NoError(t, check(staleLeader))
		assert.NoError(t, check(staleFollower))
	})
}

func TestTheIndexFollowsTheClustersCommits(t *testing.T) {
	t.Parallel()
	leader := lab.StartCluster(t, 1)[0]
	c := connect(t, Options{Address: leader.Address})
	index := func() int {
		c.judge.mu.Lock()
		defer c.judge.mu.Unlock()
		return c.judge.progress[leader.ClusterID].index
	}
	before := index()
	require.Positive(t, before)
	addSwitch(t, c, "sw")
	eventually(t, "the index grows", func() bool { return index() > before })
}

func TestARelayIsTheLastResortWhenTheLeaderIsWanted(t *testing.T) {
	t.Parallel()
	source := lab.StartServer(t)
	relay, gone := lab.StartRelay(t, source.Address).Address, "unix:"+filepath.Join(lab.SocketDir(t), "gone.sock")
	catchUp(t, connect(t, Options{Address: relay, Reconnect: true}))
	for opts, want := range map[Options]string{
		{Address: relay}:                                         relay,
		{Address: relay + "," + gone}:                            relay,
		{Address: relay + "," + source.Address}:                  source.Address,
		{Address: relay + "," + source.Address, AnyMember: true}: relay,
	} {
		assert.Equal(t, want, connect(t, opts).session.member.String(), "%+v", opts)
	}

	_, err := try(t, Options{Address: lab.StartRelay(t, gone).Address, AnyMember: true}, patient)
	assert.ErrorIs(t, err, errNoSource)
}

func TestAMemberThatLosesItsClusterIsLeft(t *testing.T) {
	t.Parallel()
	members := lab.StartCluster(t, 2)
	opts := Options{Address: members[1].Address, AnyMember: true}
	c := connect(t, opts)
	members[0].Kill()
	eventually(t, "the session ends", func() bool { return !c.Connected() })
	_, err := c.Transact(t.Context())
	assert.ErrorIs(t, err, errNoQuorum)
	_, err = try(t, opts, patient)
	assert.ErrorIs(t, err, errNoQuorum)
}
