package ledger_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/leak"
)

// pages is a history as the database holds it.
type pages map[string]string

func (p pages) history() (h ledger.History) {
	for _, key := range slices.Sorted(maps.Keys(p)) {
		h = append(h, ledger.Page{Key: key, Text: p[key]})
	}
	return h
}

func (p pages) add(changes ...leak.Change) {
	write, remove := p.history().Append(changes)
	for _, key := range remove {
		delete(p, key)
	}
	for _, page := range write {
		p[page.Key] = page.Text
	}
}

func numbered(n int) leak.Change {
	return leak.Change{Time: time.Unix(int64(n), 0).UTC(), Kind: leak.ChangeEnded, SubnetID: strconv.Itoa(n)}
}

func TestTheHistoryIsTheLatestChangesInFewKeys(t *testing.T) {
	random, stored := rand.New(rand.NewPCG(1, 2)), pages{}
	var all []leak.Change
	for range 300 {
		before := len(all)
		for range []int{0, 1, 1, 1, 1, 1, 1, 2, 31, 32, 33, 100, 999, 1200}[random.IntN(14)] {
			all = append(all, numbered(len(all)))
		}
		stored.add(all[before:]...)
		require.True(t, slices.Equal(all[max(0, len(all)-1000):], stored.history().Changes()), "after %d changes", len(all))
		require.LessOrEqual(t, len(stored), 64)
		require.Less(t, strings.Count(strings.Join(slices.Collect(maps.Values(stored)), "\n"), "\n"), 1032)
	}
}

func TestADamagedHistoryStopsNothing(t *testing.T) {
	const foreign = ledger.HistoryPrefix + "notes"
	stored := pages{foreign: "kept", ledger.HistoryPrefix + "000000000031": strings.Repeat("nonsense\n", 99)}
	stored.add(numbered(1), numbered(2))
	assert.Equal(t, []leak.Change{numbered(1), numbered(2)}, stored.history().Changes())
	assert.Equal(t, "kept", stored[foreign])
}

func TestNoNameForgesALine(t *testing.T) {
	c, stored := numbered(1), pages{}
	c.Actor = "eve\x00\xff\n2026-01-01T00:00:00Z\tbob\tleaked\t\t\t\t" + strings.Repeat("é", 500)
	stored.add(c)
	changes := stored.history().Changes()
	require.Len(t, changes, 1)
	assert.Equal(t, leak.ChangeEnded, changes[0].Kind)
	assert.True(t, utf8.ValidString(changes[0].Actor))
	assert.NoError(t, leak.ValidateName("the actor", changes[0].Actor))
}
