package lab_test

import (
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/ovnfake"
)

func TestHostsRowsLoadWholeOnOVNAndOnTheFake(t *testing.T) {
	for name, rows := range map[string]func() []ovsdb.Operation{"ovn-kubernetes": lab.OVNKubernetes, "kube-ovn": lab.KubeOVN, "Incus": lab.Incus} {
		t.Run(name, func(t *testing.T) {
			fake := ovnfake.New()
			lab.Transact(t, fake, rows()...)
			onOVN := lab.Dump(t, lab.Start(t, lab.Options{Load: rows()}).Client(t))
			for _, op := range rows() {
				assert.Contains(t, onOVN, op.Table+"/"+op.UUID, "nothing refers to %v", op.Row)
			}
			for key, row := range lab.Dump(t, fake) {
				if _, inserted := onOVN[key]; inserted { // each has an NB_Global of its own
					assert.Equal(t, onOVN[key], row)
				}
			}
		})
	}
}

func TestNorthdKeepsIncussDynamicAddresses(t *testing.T) {
	ovn := lab.Start(t, lab.Options{Load: lab.Incus()})
	assert.Equal(t, `"10:66:6a:00:01:01 10.10.1.2 fd42:1::1266:6aff:fe00:101"`,
		ovn.NBCtl(t, "get", "Logical_Switch_Port", "incus-net1-instance-c1-eth0", "dynamic_addresses"))
}
