package kv

// Opaque hides a value from users. A public type defined as an Opaque has no
// fields or methods of its own, yet every package of the library can make and
// read one.
type Opaque[T any] struct{ hidden T }

// Hide wraps value in the public type P.
func Hide[P ~struct{ hidden T }, T any](value T) P { return P{value} }

// Reveal is the inverse of [Hide].
func Reveal[P ~struct{ hidden T }, T any](public P) T { return Opaque[T](public).hidden }

// RevealAll reveals each element.
func RevealAll[P ~struct{ hidden T }, T any](public []P) []T {
	values := make([]T, len(public))
	for i, p := range public {
		values[i] = Reveal(p)
	}
	return values
}
