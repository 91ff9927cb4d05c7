package ledger_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ovnleak/ovnleak/internal/ledger"
)

func TestNameNeverChanges(t *testing.T) {
	for router, want := range map[string]string{
		"bgp-lr-main": "ovnleak_bgp_lr_main",
		"bgp_lr.Main": "ovnleak_bgp.5flr.2eMain",
		`é "1"`:       "ovnleak_.c3.a9.20.221.22",
	} {
		assert.Equal(t, want, ledger.Name(router))
	}
}

func TestNameIsAnIdentifier(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		require.Regexp(t, `^[a-zA-Z_.][a-zA-Z_.0-9]*$`, ledger.Name(rapid.String().Draw(t, "router")))
	})
}

func TestDifferentRoutersGetDifferentNames(t *testing.T) {
	// Every short name over the bytes that escapes are made of.
	routers := map[string]string{}
	var visit func(router string)
	visit = func(router string) {
		name := ledger.Name(router)
		other, taken := routers[name]
		require.False(t, taken, "%q and %q are both %s", router, other, name)
		routers[name] = router
		if len(router) < 4 {
			for _, c := range "-_.25ef\x02" {
				visit(router + string(c))
			}
		}
	}
	visit("")
}
