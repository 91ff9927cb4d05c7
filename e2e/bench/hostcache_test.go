package bench

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/ovsclient"
)

// addressSetModel has the methods of a model that was generated with deep copies.
type addressSetModel struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Addresses   []string          `ovsdb:"addresses"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

func (a *addressSetModel) CloneModel() model.Model {
	return &addressSetModel{a.UUID, a.Name, slices.Clone(a.Addresses), maps.Clone(a.ExternalIDs)}
}

func (a *addressSetModel) CloneModelInto(into model.Model) {
	*into.(*addressSetModel) = *a.CloneModel().(*addressSetModel)
}

// BenchmarkHostCache measures what each write to the ledger costs a host whose libovsdb
// cache monitors Address_Set. The yardstick is the same write while nobody does.
func BenchmarkHostCache(b *testing.B) {
	for _, leaks := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(leaks), func(b *testing.B) {
			c := bareCloud(b, leaks)
			c.deliverBy(b, leak.DeliveryProvider)
			m := manager(b, c.nb)
			syncTo(b, m, c.subnets)
			const writes = 20
			toggle := func() {
				for range writes / 2 {
					_, err := m.Disable(b.Context(), c.subnets[0].ID)
					require.NoError(b, err)
					_, err = m.Enable(b.Context(), c.subnets[0])
					require.NoError(b, err)
				}
			}
			var cached, alone cost
			for b.Loop() {
				alone.measure(b, toggle)
				host := cacheAddressSets(b, c.address)
				cached.measure(b, func() {
					toggle()
					require.NoError(b, host.Echo(b.Context())) // whose reply follows the changes
				})
				var sets []addressSetModel
				require.NoError(b, host.WhereCache(func(set *addressSetModel) bool { return set.Name == ledger.Name(router) }).List(b.Context(), &sets))
				require.Greater(b, len(sets[0].ExternalIDs), leaks)
				host.Close()
			}
			figures(b, map[string]float64{"cpu-ms/write": (cached.cpu.ms() - alone.cpu.ms()) / writes, "cpu-x-alone": cached.cpu.ms() / alone.cpu.ms()})
		})
	}
}

func cacheAddressSets(b *testing.B, address string) client.Client {
	b.Helper()
	sets, err := model.NewClientDBModel(ovsclient.Northbound, map[string]model.Model{wire.AddressSet: &addressSetModel{}})
	require.NoError(b, err)
	quiet := logr.Discard()
	c, err := client.NewOVSDBClient(sets, client.WithEndpoint(address), client.WithLogger(&quiet))
	require.NoError(b, err)
	require.NoError(b, c.Connect(b.Context()))
	_, err = c.MonitorAll(b.Context())
	require.NoError(b, err)
	return c
}
