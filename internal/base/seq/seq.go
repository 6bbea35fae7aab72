// Package seq works on listings: sequences of values that an error ends.
package seq

import "iter"

// Of yields the items, or else the error.
func Of[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// Where yields the items that are wanted, and any error.
func Where[T any](items iter.Seq2[T, error], wanted func(T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if (err != nil || wanted(item)) && !yield(item, err) {
				return
			}
		}
	}
}

// Chunks yields the items so many at a time.
func Chunks[T any](items iter.Seq2[T, error], size int) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		var chunk []T
		for item, err := range items {
			if err != nil {
				yield(nil, err)
				return
			}
			chunk = append(chunk, item)
			if len(chunk) < size {
				continue
			}
			if !yield(chunk, nil) {
				return
			}
			chunk = nil
		}
		if len(chunk) > 0 {
			yield(chunk, nil)
		}
	}
}

// Collect reads up to limit items, or all of them if that is zero.
func Collect[T any](items iter.Seq2[T, error], limit int) ([]T, error) {
	all := []T{}
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
		if len(all) == limit {
			break
		}
	}
	return all, nil
}

// Concat yields the items of one listing, and then those of another.
func Concat[T any](first, second iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range first {
			if !yield(item, err) || err != nil {
				return
			}
		}
		second(yield)
	}
}

// Merge yields the items of two lists that are in order, in that order. Of two that compare equal it yields only the first list's. An
// error ends it.
func Merge[T any](first []T, second iter.Seq2[T, error], compare func(a, b T) int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		rest := first
		for item, err := range second {
			if err != nil {
				yield(item, err)
				return
			}
			for len(rest) > 0 && compare(rest[0], item) < 0 {
				if !yield(rest[0], nil) {
					return
				}
				rest = rest[1:]
			}
			isDouble := len(rest) > 0 && compare(rest[0], item) == 0
			if !isDouble && !yield(item, nil) {
				return
			}
		}
		Of(rest, nil)(yield)
	}
}

// Map yields each item as convert returns it.
func Map[From, To any](items iter.Seq2[From, error], convert func(From) To) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		for item, err := range items {
			if !yield(convert(item), err) {
				return
			}
		}
	}
}
