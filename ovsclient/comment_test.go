package ovsclient

import (
	"testing"
	"testing/synctest"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/internal/wire"
)

func TestAServerWithoutCommentsIsOfferedOnlyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, p := newPeer(t)
		go func() {
			for range 3 {
				results, err := c.Transact(wire.WithComment(t.Context(), "why"), allSwitches)
				assert.NoError(t, err)
				assert.Equal(t, []ovsdb.OperationResult{{Count: 7}}, results)
			}
		}()
		answer := func(operations int, result string) {
			r := p.expect("transact")
			assert.Len(t, r.Params[1:], operations)
			p.reply(r, result)
		}
		answer(2, `[{},{"count":7}]`)
		answer(2, `[{"error":"not supported"},null]`)
		answer(1, `[{"count":7}]`)
		answer(1, `[{"count":7}]`)
		synctest.Wait()
	})
}
