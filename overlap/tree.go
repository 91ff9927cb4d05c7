package overlap

// tree is a copy-on-write B+ tree of one family's intervals. They are disjoint,
// so the first that ends at or after the start of a query is the lowest that can
// overlap it.
//
// It is our own because tidwall/btree, the best general one that we measured,
// missed the targets of docs/performance.md for a query.
type tree[V any] struct {
	root  node[V]
	len   int
	owner *owner
}

// node is a page of either kind, or none in an empty tree. A slot of an inner
// page has the span of its child.
type node[V any] struct {
	inner *page[node[V]]
	leaf  *page[V]
}

// clone leaves neither tree owning any page.
func (t *tree[V]) clone() tree[V] {
	t.owner = new(owner)
	return tree[V]{t.root, t.len, new(owner)}
}

// find returns the lowest interval that overlaps q, or a nil value.
func (t *tree[V]) find(q interval) (found interval, value *V) {
	n := t.root
	for n.inner != nil {
		i := n.inner.seek(q.first)
		if i == n.inner.n {
			return interval{}, nil
		}
		n = n.inner.slots[i].content
	}
	if n.leaf != nil {
		if i, ok := n.leaf.find(q); ok {
			return n.leaf.interval(i), &n.leaf.slots[i].content
		}
	}
	return interval{}, nil
}

// insert adds an interval that overlaps no other.
func (t *tree[V]) insert(r interval, value V) {
	if t.len++; t.len == 1 {
		t.root = node[V]{leaf: &page[V]{owner: t.owner}}
	}
	t.root = t.root.ownedBy(t.owner)
	if upper := t.root.insert(r, value); upper != (node[V]{}) {
		root := &page[node[V]]{owner: t.owner}
		root.insert(0, t.root.span(), t.root)
		root.insert(1, upper.span(), upper)
		t.root = node[V]{inner: root}
	}
}

// delete removes an interval that is there.
func (t *tree[V]) delete(r interval) {
	t.len--
	t.root = t.root.ownedBy(t.owner)
	t.root.delete(r.last)
	for t.root.inner != nil && t.root.inner.n == 1 {
		t.root = t.root.inner.slots[0].content
	}
}

// insert returns the upper part of n if it had to split.
func (n node[V]) insert(r interval, value V) (upper node[V]) {
	if n.leaf != nil {
		return node[V]{leaf: n.leaf.insert(n.leaf.seek(r.last), r, value)}
	}
	p := n.inner
	i := min(p.seek(r.last), p.n-1)
	child := p.slots[i].content.ownedBy(p.owner)
	split := child.insert(r, value)
	p.set(i, child.span(), child)
	if split == (node[V]{}) {
		return split
	}
	return node[V]{inner: p.insert(i+1, split.span(), split)}
}

// delete keeps the tree dense by merging neighbours that fit in one page.
func (n node[V]) delete(last uint128) {
	if n.leaf != nil {
		n.leaf.remove(n.leaf.seek(last))
		return
	}
	p := n.inner
	i := p.seek(last)
	child := p.slots[i].content.ownedBy(p.owner)
	if child.delete(last); child.size() == 0 {
		p.remove(i)
		return
	}
	p.set(i, child.span(), child)
	for left := max(i-1, 0); left <= i && left+1 < p.n; left++ {
		if a, b := p.slots[left].content, p.slots[left+1].content; a.size()+b.size() <= width {
			a = a.ownedBy(p.owner)
			a.append(b)
			p.set(left, a.span(), a)
			p.remove(left + 1)
			return
		}
	}
}

func (n node[V]) scan(yield func(interval, V) bool) bool {
	for i := range n.size() {
		if n.inner != nil && !n.inner.slots[i].content.scan(yield) {
			return false
		}
		if n.leaf != nil && !yield(n.leaf.interval(i), n.leaf.slots[i].content) {
			return false
		}
	}
	return true
}

func (n node[V]) size() int {
	switch {
	case n.leaf != nil:
		return n.leaf.n
	case n.inner != nil:
		return n.inner.n
	}
	return 0
}

func (n node[V]) span() interval {
	if n.leaf != nil {
		return n.leaf.span()
	}
	return n.inner.span()
}

func (n node[V]) ownedBy(o *owner) node[V] {
	if n.leaf != nil {
		return node[V]{leaf: n.leaf.ownedBy(o)}
	}
	return node[V]{inner: n.inner.ownedBy(o)}
}

func (n node[V]) append(next node[V]) {
	if n.leaf != nil {
		n.leaf.append(next.leaf, 0)
	} else {
		n.inner.append(next.inner, 0)
	}
}
