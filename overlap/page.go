package overlap

import "math/bits"

// width is the most slots in a page. With a value of one word, a leaf then just
// fits one of the allocator's size classes. [page.seek] is written for it.
const width = 31

// page is a node of the tree: disjoint intervals in order, each with content.
//
// A query's time goes in waiting for memory. So a page is one allocation, and
// the high halves of its addresses, which nearly always decide, lie together.
type page[T any] struct {
	owner *owner
	n     int
	added int // where the latest slot went in
	hi    [width]halves
	slots [width]slot[T]
}

type halves struct{ first, last uint64 }

type slot[T any] struct {
	content T
	lo      halves
}

// owner stands for one tree. A page that has another owner is shared.
type owner struct{ _ byte } // with a size, so that each has its own address

func (p *page[T]) interval(i int) interval {
	hi, lo := p.hi[i], p.slots[i].lo
	return interval{uint128{hi.first, lo.first}, uint128{hi.last, lo.last}}
}

// span returns the smallest interval that holds all of p's.
func (p *page[T]) span() interval { return interval{p.interval(0).first, p.interval(p.n - 1).last} }

// seek returns the first slot that ends at or after a, or p.n.
func (p *page[T]) seek(a uint128) int {
	// Unlike a binary search, counting has no branch to mispredict, and asks
	// for all the cache lines at once: first whole groups of four, then the rest.
	before := func(i int) int {
		_, borrow := bits.Sub64(p.hi[i].last, a.hi, 0)
		_, used := bits.Sub64(uint64(i), uint64(p.n), 0)
		return int(borrow & used)
	}
	i := 4 * (before(3) + before(7) + before(11) + before(15) + before(19) + before(23) + before(27))
	i += before(i) + before(i+1) + before(i+2)
	for i < p.n && p.hi[i].last == a.hi && p.slots[i].lo.last < a.lo {
		i++
	}
	return i
}

// find returns the first slot that overlaps q.
func (p *page[T]) find(q interval) (i int, ok bool) {
	i = p.seek(q.first)
	return i, i < p.n && p.hi[i].first <= q.last.hi && !q.last.less(p.interval(i).first)
}

// ownedBy returns p, or a copy if o may not change p.
func (p *page[T]) ownedBy(o *owner) *page[T] {
	if p.owner == o {
		return p
	}
	private := *p
	private.owner = o
	return &private
}

func (p *page[T]) set(i int, r interval, content T) {
	p.hi[i], p.slots[i] = halves{r.first.hi, r.last.hi}, slot[T]{content, halves{r.first.lo, r.last.lo}}
}

// insert adds a slot at i. If p was full, it returns a new page with the upper slots.
func (p *page[T]) insert(i int, r interval, content T) (upper *page[T]) {
	if p.n == width {
		keep := width / 2
		// Addresses are often handed out in order: leave full pages behind.
		if ascending, descending := i == p.added+1 && i > keep, i == p.added && i < keep; ascending || descending {
			keep = min(max(i, 1), width-1)
		}
		upper = &page[T]{owner: p.owner}
		upper.append(p, keep)
		clear(p.slots[keep:])
		if p.n = keep; i > keep {
			p, i = upper, i-keep
		}
	}
	copy(p.hi[i+1:], p.hi[i:p.n])
	copy(p.slots[i+1:], p.slots[i:p.n])
	p.set(i, r, content)
	p.n, p.added = p.n+1, i
	return upper
}

func (p *page[T]) remove(i int) {
	copy(p.hi[i:], p.hi[i+1:p.n])
	copy(p.slots[i:], p.slots[i+1:p.n])
	p.n--
	p.slots[p.n] = slot[T]{}
}

// append copies the slots of q, starting with from, to the end of p.
func (p *page[T]) append(q *page[T], from int) {
	copy(p.hi[p.n:], q.hi[from:q.n])
	p.n += copy(p.slots[p.n:], q.slots[from:q.n])
}
