package overlap

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// keys returns the keys below n in order, and checks the tree's shape.
func keys(t *testing.T, n node[int]) (all []uint128, depth, pages int) {
	for i := range n.size() {
		if n.leaf != nil {
			all = append(all, n.leaf.interval(i).last)
			continue
		}
		below, d, p := keys(t, n.inner.slots[i].content)
		require.NotEmpty(t, below)
		require.Equal(t, interval{below[0], below[len(below)-1]}, n.inner.interval(i))
		require.True(t, i == 0 || d == depth, "leaves at different depths")
		all, depth, pages = append(all, below...), d, pages+p
	}
	return all, depth + 1, pages + 1
}

// The tests of Index hold too few entries to split an inner page.
func TestTreeGrowsAndShrinksAndLeavesItsClonesAlone(t *testing.T) {
	const n = 40_000
	point := func(i int) interval { // with runs of equal high halves
		k := uint128{uint64(i / 100), uint64(i % 100)}
		return interval{k, k}
	}
	r := rand.New(rand.NewPCG(1, 2))
	ascending := slices.Sorted(slices.Values(r.Perm(n)))
	descending := slices.Clone(ascending)
	slices.Reverse(descending)
	var twoPools []int
	for i := range n / 2 {
		twoPools = append(twoPools, i, n/2+i)
	}
	orders := map[string][]int{
		"ascending": ascending, "descending": descending, "random": r.Perm(n), "two pools": twoPools,
		"ascending below another":  append([]int{n - 1}, ascending[:n-1]...),
		"descending above another": append([]int{0}, descending[:n-1]...),
	}

	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			var x tree[int]
			present := make([]bool, n)
			var checks []func()
			snapshot := func(leastFill float64) {
				clone, present := x.clone(), slices.Clone(present)
				checks = append(checks, func() {
					var want []uint128
					for i, there := range present {
						if _, value := clone.find(point(i)); (value != nil) != there || there && *value != i {
							t.Fatalf("find(%d) = %v, and present is %v", i, value, there)
						}
						if there {
							want = append(want, point(i).last)
						}
					}
					got, depth, pages := keys(t, clone.root)
					require.True(t, slices.Equal(want, got))
					require.Equal(t, len(want), clone.len)
					require.LessOrEqual(t, depth, 4)
					require.GreaterOrEqual(t, float64(len(want)), leastFill*float64((pages-depth)*width))
				})
			}
			for step, i := range order {
				x.insert(point(i), i)
				if present[i] = true; step%10_000 == 9_999 {
					snapshot(0.6)
				}
			}
			for step, i := range r.Perm(n) {
				x.delete(point(i))
				if present[i] = false; step%13_300 == 13_299 || step == n-1 {
					snapshot(0.4)
				}
			}
			for _, check := range checks {
				check()
			}
		})
	}
}
