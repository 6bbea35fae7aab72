package callback_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/callback"
)

type hostile struct{}

func (h hostile) Error() string { panic(h) }
func (h hostile) Is(error) bool { panic(h) }
func (h hostile) As(any) bool   { panic(h) }

type loop struct{}

func (loop) Error() string   { return "round and round" }
func (l loop) Unwrap() error { return l }

func TestErrorsAreSafeWhateverTheirMethodsDo(t *testing.T) {
	for want, f := range map[string]func() error{
		"the error is a nil *fs.PathError":               func() error { return (*fs.PathError)(nil) },
		"whose Error method panics":                      func() error { return hostile{} },
		"panic: a value of type callback_test.hostile\n": func() error { panic(hostile{}) },
		"round and round":                                func() error { return loop{} },
	} {
		err := callback.Catch(f)
		require.ErrorContains(t, err, want)
		require.False(t, errors.Is(err, io.EOF))
		_, matches := errors.AsType[*unrelated](err)
		require.False(t, matches)
	}
}

type unrelated struct{ error }

func TestSoundErrorsStillMatch(t *testing.T) {
	require.NoError(t, callback.Catch(func() error { return nil }))
	err := callback.Catch(func() error { return fmt.Errorf("read: %w", &fs.PathError{Op: "open", Path: "x", Err: io.EOF}) })
	require.EqualError(t, err, "read: open x: EOF")
	require.ErrorIs(t, err, io.EOF)
	path, _ := errors.AsType[*fs.PathError](err)
	require.Equal(t, "x", path.Path)
}
