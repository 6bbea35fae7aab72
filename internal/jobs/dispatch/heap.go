package dispatch

// A heap is a binary heap whose items know their place, so that any of them can
// be removed in O(log n). An index is the position plus one; zero means absent.
type heap[T comparable] struct {
	items []T
	less  func(a, b T) bool
	index func(T) *int32
}

func (h *heap[T]) len() int { return len(h.items) }

func (h *heap[T]) top() T { return h.items[0] }

func (h *heap[T]) push(item T) {
	h.items = append(h.items, item)
	h.place(item, len(h.items)-1)
}

func (h *heap[T]) pop() T {
	item := h.top()
	h.remove(item)
	return item
}

// fix moves an item of this heap whose order has changed.
func (h *heap[T]) fix(item T) { h.place(item, int(*h.index(item))-1) }

func (h *heap[T]) has(item T) bool {
	i := int(*h.index(item)) - 1
	return i >= 0 && i < len(h.items) && h.items[i] == item
}

// remove does nothing if item is not in this heap.
func (h *heap[T]) remove(item T) {
	if !h.has(item) {
		return
	}
	i := int(*h.index(item)) - 1
	last := len(h.items) - 1
	var none T
	moved := h.items[last]
	h.items[last] = none
	h.items = h.items[:last]
	*h.index(item) = 0
	if i < last {
		h.place(moved, i)
	}
}

// place sifts item up or down from the hole at i.
func (h *heap[T]) place(item T, i int) {
	for i > 0 && h.less(item, h.items[(i-1)/2]) {
		h.set(i, h.items[(i-1)/2])
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h.items); child = 2*i + 1 {
		if child+1 < len(h.items) && h.less(h.items[child+1], h.items[child]) {
			child++
		}
		if !h.less(h.items[child], item) {
			break
		}
		h.set(i, h.items[child])
		i = child
	}
	h.set(i, item)
}

func (h *heap[T]) set(i int, item T) {
	h.items[i] = item
	*h.index(item) = int32(i + 1)
}
