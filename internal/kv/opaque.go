package kv

// An Opaque carries a value of the library's inside a public type. That type embeds it under an unexported alias, so users see
// neither a field nor a method, and the library's other packages can still make and read the value.
type Opaque[T any] struct{ value T }

// OpaqueOf wraps a value.
func OpaqueOf[T any](value T) Opaque[T] { return Opaque[T]{value: value} }

func (o Opaque[T]) get() T { return o.value }

func (o *Opaque[T]) set(value T) { o.value = value }

type settable[P, T any] interface {
	*P
	set(T)
}

// Hide returns the public type P with a value in it.
func Hide[P, T any, Pointer settable[P, T]](value T) (public P) {
	Pointer(&public).set(value)
	return public
}

// With returns a public value, which has fields too, with a value in it.
func With[P, T any, Pointer settable[P, T]](public P, value T) P {
	Pointer(&public).set(value)
	return public
}

// Reveal is the inverse of [Hide].
func Reveal[P interface{ get() T }, T any](public P) T { return public.get() }

// RevealAll reveals each element.
func RevealAll[P interface{ get() T }, T any](public []P) []T {
	values := make([]T, len(public))
	for i, p := range public {
		values[i] = p.get()
	}
	return values
}
