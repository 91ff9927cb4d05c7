package leak_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/leak"
)

func TestDeliveriesAreWrittenAndReadByName(t *testing.T) {
	for want, name := range map[leak.Delivery]string{0: "", leak.DeliveryAuto: "auto", leak.DeliveryProvider: "provider", leak.DeliveryHandoff: "handoff"} {
		text, err := want.MarshalText()
		require.NoError(t, err)
		assert.Equal(t, name, string(text))

		got := leak.Delivery(-1)
		require.NoError(t, got.UnmarshalText([]byte(strings.ToUpper(name))))
		assert.Equal(t, want, got)
		assert.NoError(t, leak.Settings{Delivery: want}.Validate())
	}
}

func TestAnUnknownDeliveryIsRefused(t *testing.T) {
	assertRefusal(t, new(leak.Delivery).UnmarshalText([]byte("tunnel")), leak.ErrBadInput, `"tunnel"`, "auto, provider or handoff")
	assertRefusal(t, leak.Settings{Delivery: 4}.Validate(), leak.ErrBadInput, "Delivery(4)")
	assertRefusal(t, leak.Settings{Delivery: -1}.Validate(), leak.ErrBadInput, "Delivery(-1)")
}
