package field

import "reflect"

// WithoutPrivate returns a copy of an answer without the fields that have the tag private. The answer itself may be shared, and stays as it is.
func WithoutPrivate[T any](answer T) T {
	clearPrivate(reflect.ValueOf(&answer).Elem())
	return answer
}

func clearPrivate(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct:
		for declared, inner := range v.Fields() {
			if declared.Tag.Get("private") != "" {
				inner.SetZero()
			} else if declared.IsExported() {
				clearPrivate(inner)
			}
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(v.Elem())
		v.Set(copied)
		clearPrivate(v.Elem())
	case v.Kind() == reflect.Slice && v.Len() > 0:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			clearPrivate(v.Index(i))
		}
	}
}
