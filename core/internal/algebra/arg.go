package algebra

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Arg is an argument of a node. The zero Arg is None.
type Arg struct {
	Form   Form
	Values []float64
	// Whole marks values that were written as integers.
	Whole bool
	// Pin is set on values that simplification must leave alone.
	Pin *Pin
	// A tensor has an identity and a width, and values that only its host knows.
	ID     uint64
	width  int
	Object Object
}

// Form is how an argument was given.
type Form uint8

// The forms of an argument.
const (
	None Form = iota
	Number
	List
	Tensor
	Opaque
)

// Pin marks a parameter for fitting. Arguments with equal values, whose pins have
// the same ID, are one parameter.
type Pin struct {
	ID           uint64
	Fixed        bool
	Lower, Upper float64
	Prior        *Prior
}

// NewPin returns a pin with an identity of its own.
func NewPin(fixed bool, lower, upper float64, prior *Prior) *Pin {
	return &Pin{rand.Uint64(), fixed, lower, upper, prior}
}

// Object is something that a host evaluates: a user's function or kernel, or
// a part of a posterior.
type Object interface {
	// Key returns a comparable value that equal objects share.
	Key() any
}

// Real returns the argument v.
func Real(v float64) Arg { return Arg{Form: Number, Values: []float64{v}} }

// Free returns v as a parameter that simplification leaves alone.
func Free(v float64) Arg {
	return Arg{Form: Number, Values: []float64{v}, Pin: NewPin(false, math.Inf(-1), math.Inf(1), nil)}
}

// Reals returns a copy of values as an argument: a number if there is just one.
func Reals(values ...float64) Arg {
	if len(values) == 1 {
		return Real(values[0])
	}
	return Arg{Form: List, Values: slices.Clone(values)}
}

// Int returns the argument v.
func Int(v int) Arg { return Arg{Form: Number, Values: []float64{float64(v)}, Whole: true} }

// Flag returns 1 or 0 as an argument.
func Flag(set bool) Arg {
	if set {
		return Int(1)
	}
	return Int(0)
}

// Ints returns a list of integers as an argument.
func Ints(values ...int) Arg {
	arg := Arg{Form: List, Whole: true}
	for _, v := range values {
		arg.Values = append(arg.Values, float64(v))
	}
	return arg
}

// Holding returns an object as an argument.
func Holding(object Object) Arg { return Arg{Form: Opaque, Object: object} }

// Width returns the number of values.
func (a *Arg) Width() int { return max(a.width, len(a.Values)) }

// Int returns the value of an Integer.
func (a *Arg) Int() int { return int(a.Values[0]) }

// Ints returns the values of Integers.
func (a *Arg) Ints() []int {
	ints := make([]int, len(a.Values))
	for k, v := range a.Values {
		ints[k] = int(v)
	}
	return ints
}

// plain reports whether simplification may use the values.
func (a *Arg) plain() bool { return a.Values != nil && a.Pin == nil }

func (a *Arg) is(v float64) bool { return a.plain() && a.Values[0] == v }

// extreme reports whether a value is so far from 1 that its square, or that of
// a distance in its units, is not safe in float32.
func (a *Arg) extreme() bool {
	return len(a.Values) == 1 && (math.Abs(a.Values[0]) < 1e-8 || math.Abs(a.Values[0]) > 1e8)
}

// Domain returns the values that a program for n can take as argument k. A single
// stretch is squared, unless it is known to be extreme, which a tensor never is.
func (n *Node) Domain(k int) formula.Domain {
	if arg := &n.Args[k]; n.Kind == Stretched && !n.Mean && arg.Width() == 1 && !arg.extreme() {
		return formula.Squarable
	}
	return n.Spec(k).Domain
}

func (a *Arg) traits() Traits {
	switch {
	case a.Pin != nil:
		return holdsPin
	case a.Form == Tensor:
		return holdsTensor
	case a.Form == Opaque:
		return holdsObject
	}
	return 0
}

// maxWhole is where floats stop holding every integer.
const maxWhole = 1 << 53

// combine joins plain arguments entry by entry, where one entry broadcasts. It
// reports whether they fit, and whether the result is valid for spec.
func combine(spec *Spec, a, b Arg, join func(a, b float64) float64) (Arg, bool) {
	width := max(a.Width(), b.Width())
	if !a.plain() || !b.plain() || a.Width() != b.Width() && min(a.Width(), b.Width()) > 1 {
		return Arg{}, false
	}
	joined := Arg{Form: max(a.Form, b.Form), Values: make([]float64, width), Whole: a.Whole && b.Whole}
	for k := range width {
		joined.Values[k] = join(a.Values[k%a.Width()], b.Values[k%b.Width()])
		joined.Whole = joined.Whole && math.Abs(joined.Values[k]) < maxWhole
	}
	return joined, spec.Domain.Check(spec.Name, joined.Values) == nil
}

func plus(a, b float64) float64  { return a + b }
func times(a, b float64) float64 { return a * b }

var expected = [...]string{
	Scalar: "one number", Vector: "a number or a vector", Option: "one plain number",
	Integer: "an integer", Integers: "a list of integers", Foreign: "a function",
}

func (spec *Spec) admits(a *Arg) bool {
	if a.Form == None || a.Form == Opaque {
		return a.Form == None && spec.Optional || a.Form == Opaque && spec.Type == Foreign
	}
	switch spec.Type {
	case Scalar:
		return a.Width() == 1
	case Vector:
		return true
	case Option:
		return a.plain() && a.Width() == 1
	case Integer:
		return a.plain() && a.Whole && a.Form == Number
	case Integers:
		return a.plain() && a.Whole && a.Form == List
	}
	return false
}

func (spec *Spec) check(a *Arg) {
	if (a.Form == List || a.Form == Tensor) && a.Width() == 0 {
		fault.Raisef("%s must be %s, got an empty one", spec.Name, expected[spec.Type])
	}
	if !spec.admits(a) {
		if spec.Type == Scalar && a.Width() > 1 {
			fault.Raisef("%s must be one number, got %d", spec.Name, a.Width())
		}
		if a.Pin != nil {
			fault.Raise(fault.Typef("%s is never fitted, so it must be %s, got %s from param or fixed", spec.Name, expected[spec.Type], a))
		}
		fault.Raise(fault.Typef("%s must be %s, got %s", spec.Name, expected[spec.Type], a))
	}
	fault.Check(spec.Domain.Check(spec.Name, a.Values))
	if a.Pin != nil {
		fault.Check(a.Pin.Prior.Check(spec.Name, a.Width()))
	}
	for _, v := range a.Values {
		if a.Whole && math.Abs(v) > maxWhole {
			fault.Raisef("%s must be an integer of at most 53 bits, got %v", spec.Name, v)
		}
	}
}
