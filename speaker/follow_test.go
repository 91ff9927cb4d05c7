package speaker_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
	"github.com/ovnleak/ovnleak/speaker"
)

// announcements records the size of each set that it is given.
type announcements []int

func (a *announcements) Announce(_ context.Context, routes []speaker.Route) (speaker.Changes, error) {
	*a = append(*a, len(routes))
	return speaker.Changes{}, nil
}

// databases answers from each in turn; nil is one that cannot be reached.
type databases []lifecycle.Transactor

func (d *databases) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	db := (*d)[0]
	if *d = (*d)[1:]; db == nil {
		return nil, errors.New("connection lost")
	}
	return db.Transact(ctx, ops...)
}

func TestALostOrEmptiedDatabaseWithdrawsNothing(t *testing.T) {
	cloud := neutronDatabase(t)
	nb := &databases{cloud, nil, ovnfake.New(), cloud}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var sent announcements
	var failed []bool
	err := speaker.NewFollower(nb, &sent, speaker.FollowerConfig{
		Rules: speaker.Rules{GatewayNetworks: []string{publicNetwork}}, Interval: time.Millisecond,
		Observe: func(_ speaker.Choice, err error) {
			failed = append(failed, err != nil)
			if len(*nb) == 0 {
				*nb = databases{nil}
				cancel()
			}
		},
	}).Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []bool{false, true, true, false}, failed)
	require.Equal(t, announcements{3, 3}, sent)
}

func TestOnADatabaseThatStreamsOnlyWhatAltersRoutesWakesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := neutronDatabase(t)
		var sent announcements
		var done sync.WaitGroup
		t.Cleanup(done.Wait)
		done.Go(func() {
			_ = speaker.NewFollower(db, &sent, speaker.FollowerConfig{Rules: speaker.Rules{GatewayNetworks: []string{publicNetwork}}}).Run(t.Context())
		})
		synctest.Wait()
		require.Equal(t, 3, sent[len(sent)-1])
		passes := len(sent)

		ovnfake.NewCloud(t, db).Port("neutron-"+publicNetwork, "vm", "203.0.113.200")
		time.Sleep(10 * time.Second)
		synctest.Wait()
		require.Len(t, sent, passes)

		lab.Transact(t, db, ovsdb.Operation{
			Op: ovsdb.OperationUpdate, Table: wire.Router, Where: []ovsdb.Condition{wire.NotEqual("name", "")}, Row: ovsdb.Row{"enabled": false},
		})
		synctest.Wait()
		require.Equal(t, announcements{0}, sent[passes:])
	})
}
