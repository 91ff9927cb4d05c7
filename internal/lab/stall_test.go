package lab_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// stall has a router advertise the hosts of a switch, one of whose ports lists
// an address twice. northd then inserts two equal Advertised_Route rows.
func stall(t testing.TB, ovn *lab.OVN) {
	ovn.NBCtl(t, append(strings.Fields(`lr-add r -- lrp-add r r-s 02:00:00:00:00:01 10.0.0.1/24
		-- set Logical_Router r options:dynamic-routing=true options:dynamic-routing-redistribute=connected-as-host,connected
		-- ls-add s -- lsp-add s s-r -- set Logical_Switch_Port s-r type=router addresses=router options:router-port=r-s
		-- lsp-add s vm -- lsp-set-addresses vm`), "02:00:00:00:00:02 10.0.0.2", "02:00:00:00:00:03 10.0.0.2")...)
}

func cure(t testing.TB, ovn *lab.OVN) { ovn.NBCtl(t, "lsp-del", "vm") }

func TestStalledFollowsTheRows(t *testing.T) {
	ovn := lab.Start(t, lab.Options{})
	ovn.AllowStall()
	assert.False(t, ovn.Stalled(t))
	stall(t, ovn)
	assert.True(t, ovn.Stalled(t))
	assert.True(t, ovn.Stalled(t), "asking must not end the stall")
	cure(t, ovn)
	assert.False(t, ovn.Stalled(t))
}

// complaints is a test whose errors are collected, and do not fail it.
type complaints struct {
	testing.TB
	text *strings.Builder
}

func (c complaints) Errorf(format string, args ...any) { fmt.Fprintf(c.text, format+"\n", args...) }

func TestAStallFailsTheTest(t *testing.T) {
	lab.Tool(t, "ovn-northd")
	complaintsOf := func(name string, test func(testing.TB, *lab.OVN)) string {
		var text strings.Builder
		require.True(t, t.Run(name, func(t *testing.T) { test(t, lab.Start(complaints{t, &text}, lab.Options{})) }))
		return text.String()
	}

	lasting := complaintsOf("as its last act", stall)
	assert.Contains(t, lasting, "northd is stalled")
	assert.Contains(t, lasting, "Advertised_Route")

	passing := complaintsOf("for a moment", func(t testing.TB, ovn *lab.OVN) {
		stall(t, ovn)
		require.True(t, ovn.Stalled(t))
		cure(t, ovn)
	})
	assert.NotContains(t, passing, "northd is stalled")
	assert.Contains(t, passing, "Advertised_Route")
}
