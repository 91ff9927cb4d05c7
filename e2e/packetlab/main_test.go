package packetlab_test

import (
	"testing"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
)

func TestMain(m *testing.M) { packetlab.Main(m) }
