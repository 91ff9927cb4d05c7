package speaker

import "slices"

// Changes counts what a call changed. A route that takes the place of another,
// as one with a new next hop does, counts as announced and withdraws nothing.
type Changes struct{ Announced, Withdrawn int }

// ranked is a route and its place among those with its key. BGP replaces the
// route that held the place before.
type ranked[R any] struct {
	route *R
	rank  int
}

// difference turns one set of routes into another: first put, then drop.
type difference[R any] struct {
	put, drop []ranked[R]
	changes   Changes
}

// diff compares two sets that are sorted by key. A key's first place is filled
// first and emptied last, so it is never empty while another is in use.
func diff[R any](have, want []R, compareKey func(a, b R) int, equal func(a, b R) bool) (d difference[R]) {
	cut := func(routes []R, key R) (with, rest []R) {
		n := 0
		for n < len(routes) && compareKey(routes[n], key) == 0 {
			n++
		}
		return routes[:n], routes[n:]
	}
	for len(have) > 0 || len(want) > 0 {
		next := want
		if len(want) == 0 || len(have) > 0 && compareKey(have[0], want[0]) < 0 {
			next = have
		}
		var before, after []R
		before, have = cut(have, next[0])
		after, want = cut(want, next[0])
		for i, r := range after {
			if i < len(before) && equal(before[i], r) {
				continue
			}
			d.put = append(d.put, ranked[R]{&after[i], i})
			if !slices.ContainsFunc(before, func(old R) bool { return equal(old, r) }) {
				d.changes.Announced++
			}
		}
		for i := len(before) - 1; i >= len(after); i-- {
			d.drop = append(d.drop, ranked[R]{&before[i], i})
			d.changes.Withdrawn++
		}
	}
	return d
}
