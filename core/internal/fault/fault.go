// Package fault sorts errors into the kinds that a language binding tells
// apart, and turns panics into errors.
package fault

import (
	"errors"
	"fmt"
)

// An error of neither kind is about a bad value or shape.
var (
	// ErrType marks an argument of the wrong type.
	ErrType = errors.New("wrong type")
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

// Recover, when deferred, stores a panic in *err. A panic that escapes any
// goroutine would abort the host process.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", ErrInternal, cause)
	}
}
