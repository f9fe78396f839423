// Package fault sorts errors into the kinds that a language binding tells
// apart, and turns panics into errors.
package fault

import (
	"errors"
	"fmt"
)

// An error of none of these kinds is about a bad value or shape.
var (
	// ErrType marks an argument of the wrong type.
	ErrType = errors.New("wrong type")
	// ErrMemory marks a job that was refused because memory cannot hold it.
	ErrMemory = errors.New("too large for memory")
	// ErrInternal marks a bug in Mercer.
	ErrInternal = errors.New("internal error")
)

type typeError string

func (e typeError) Error() string { return string(e) }
func (e typeError) Unwrap() error { return ErrType }

// Typef formats an error of kind ErrType.
func Typef(format string, args ...any) error {
	return typeError(fmt.Sprintf(format, args...))
}

// raised carries an error up the stack of a recursive algorithm.
type raised struct{ err error }

// Raise unwinds to the nearest Recover, which returns err as it is.
func Raise(err error) { panic(raised{err}) }

// Raisef raises an error about a bad value or shape.
func Raisef(format string, args ...any) { Raise(fmt.Errorf(format, args...)) }

// Check raises err, unless it is nil.
func Check(err error) {
	if err != nil {
		Raise(err)
	}
}

// Must returns value, or raises err.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Recover, when deferred, stores a raised error or a panic in *err. A panic
// that escapes any goroutine would abort the host process.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case raised:
		*err = cause.err
	default:
		*err = fmt.Errorf("%w: %v", ErrInternal, cause)
	}
}
