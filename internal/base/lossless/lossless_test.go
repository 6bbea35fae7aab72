package lossless

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

type item struct {
	SKU string `json:"sku"`
}

type order struct {
	Total int             `json:"total,omitempty"`
	Ship  item            `json:"ship"`
	Items []item          `json:"items,omitempty"`
	Tags  map[string]item `json:"tags,omitempty"`
}

func TestUnknownFieldsSurviveARewrite(t *testing.T) {
	for name, c := range map[string]struct {
		stored string
		edit   func(*order)
		want   string
	}{
		"top":       {`{"total":1,"ship":{"sku":""},"new":12345678901234567890}`, func(o *order) { o.Total = 2 }, `{"new":12345678901234567890,"ship":{"sku":""},"total":2}`},
		"nested":    {`{"ship":{"sku":"a","new":"<"}}`, func(o *order) { o.Ship.SKU = "b" }, `{"ship":{"new":"<","sku":"b"}}`},
		"cleared":   {`{"total":1,"new":1}`, func(o *order) { o.Total = 0 }, `{"new":1,"ship":{"sku":""}}`},
		"case":      {`{"Total":1,"new":1}`, func(o *order) { o.Total = 0 }, `{"new":1,"ship":{"sku":""}}`},
		"array":     {`{"items":[{"sku":"a","n":1},{"sku":"b","n":2}]}`, func(o *order) { o.Items = o.Items[1:] }, `{"items":[{"sku":"b","n":2}],"ship":{"sku":""}}`},
		"map":       {`{"tags":{"a":{"sku":"","n":1},"b":{"sku":"","n":2}}}`, func(o *order) { delete(o.Tags, "a") }, `{"ship":{"sku":""},"tags":{"b":{"sku":"","n":2}}}`},
		"untouched": {`{"new":1}`, func(*order) {}, `{"new":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			value, unknown, err := Decode[order]([]byte(c.stored))
			require.NoError(t, err)
			c.edit(&value)
			got, err := Encode(value, unknown)
			require.NoError(t, err)
			require.Equal(t, c.want, string(got))
		})
	}
}

func TestTrailingDataIsCorrupt(t *testing.T) {
	_, _, err := Decode[order]([]byte(`{"total":1}}`))
	require.Error(t, err)
}

func FuzzRewrite(f *testing.F) {
	for _, seed := range []string{`{"n":1}`, `{"N":1,"new":[{}],"list":[{"a":1,"b":2}]}`, `null`, `{"n":1,"n":2} `, `{"list":null}`} {
		f.Add([]byte(seed))
	}
	type record struct {
		N    int               `json:"n"`
		List []struct{ A int } `json:"list"`
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, unknown, err := Decode[record](data)
		if err != nil {
			return
		}
		value.N++
		written, err := Encode(value, unknown)
		require.NoError(t, err)
		read, _, err := Decode[record](written)
		require.NoError(t, err)
		require.Equal(t, value.N, read.N)
	})
}

func TestOnlyNumbersThatAFloatWouldChangeStayNumbers(t *testing.T) {
	type inner struct{ Any any }
	type outer struct {
		inner
		Map    map[string]inner
		List   []any
		Number json.Number
		Whole  int64
	}
	const text = `{"Any":1,"Map":{"a":{"Any":{"b":[2,-9007199254740993]}}},"List":[0.10000000000000001,9007199254740992],"Number":3,"Whole":9007199254740993}`
	want := outer{
		inner:  inner{Any: 1.0},
		Map:    map[string]inner{"a": {Any: map[string]any{"b": []any{2.0, json.Number("-9007199254740993")}}}},
		List:   []any{0.1, 9007199254740992.0},
		Number: "3",
		Whole:  9007199254740993,
	}
	var got outer
	require.NoError(t, Unmarshal([]byte(text), &got))
	require.Equal(t, want, got)
	got, _, err := Decode[outer]([]byte(text))
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.Error(t, Unmarshal([]byte(text+"]"), &got))
}
