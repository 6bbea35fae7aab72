package lossless

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
)

// exactDigits is how many digits a float64 always holds.
const exactDigits = 15

// decodeExactly reads the first value of data as encoding/json does, with one difference. A whole number that
// lands in an interface stays a [json.Number] if a float64 would change its digits. It returns where the value ends.
func decodeExactly[T any](data []byte, into *T, strict bool) (end int64, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if strict {
		decoder.DisallowUnknownFields()
	}
	long := hasLongNumber(data)
	if long {
		decoder.UseNumber()
	}
	err = decoder.Decode(into)
	if long {
		restoreFloats(reflect.ValueOf(into))
	}
	return decoder.InputOffset(), err
}

func hasLongNumber(data []byte) bool {
	digits := 0
	for _, c := range data {
		if c < '0' || c > '9' {
			digits = 0
			continue
		}
		digits++
		if digits > exactDigits {
			return true
		}
	}
	return false
}

// restoreFloats puts a float64 in place of each [json.Number] in an interface, unless that changes a whole number.
func restoreFloats(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		number, isNumber := reflect.TypeAssert[json.Number](v)
		if !isNumber {
			restoreFloats(v.Elem())
		} else if f, ok := asFloat(number); ok && v.CanSet() {
			v.Set(reflect.ValueOf(f))
		}
	case reflect.Pointer:
		restoreFloats(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); isDecoded(field) {
				restoreFloats(v.Field(i))
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			restoreFloats(v.Index(i))
		}
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			value := reflect.New(v.Type().Elem()).Elem()
			value.Set(entry.Value())
			restoreFloats(value)
			v.SetMapIndex(entry.Key(), value)
		}
	}
}

// isDecoded reports whether encoding/json can write to a field, or to those within it.
func isDecoded(field reflect.StructField) bool {
	embedsStruct := field.Anonymous && field.Type.Kind() == reflect.Struct
	return field.Tag.Get("json") != "-" && (field.IsExported() || embedsStruct)
}

func asFloat(number json.Number) (f float64, ok bool) {
	f, err := number.Float64()
	isWhole := !strings.ContainsAny(string(number), ".eE")
	return f, err == nil && (!isWhole || strconv.FormatFloat(f, 'f', -1, 64) == string(number))
}
