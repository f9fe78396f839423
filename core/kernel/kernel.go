// Package kernel has the kernels and means of Gaussian processes, and their algebra.
//
// Kernels and means are immutable values, safe for concurrent use. Building one
// never fails at once: a bad argument is kept, reported by Err, and returned by
// every evaluation. So expressions chain:
//
//	k := kernel.EQ().Stretch(2).Scale(3).Add(kernel.Delta().Scale(0.1))
//
// Inputs are gonum matrices with a row for each point.
package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
)

// Kernel is a covariance function k(x, y). Its zero value is the zero kernel.
// Compare kernels with Equal.
type Kernel evaluate.Expression

// Param is a number or vector of a kernel or mean, which a fit can tune.
type Param = algebra.Param

func build(construct func() *algebra.Node) Kernel { return Kernel(evaluate.Build(construct)) }

// leaf returns a kernel that is made of no others.
func leaf(kind *algebra.Kind, args ...algebra.Arg) Kernel {
	return build(func() *algebra.Node { return kind.Build(false, nil, args...) })
}

func (k Kernel) tree() *evaluate.Tree { return evaluate.Expression(k).Tree(false) }
func (k Kernel) root() *algebra.Node  { return k.tree().Root }

func (k Kernel) with(kind *algebra.Kind, args ...algebra.Arg) Kernel {
	return build(func() *algebra.Node { return kind.Of(k.root(), args...) })
}

// Constant returns the kernel k(x, y) = c.
func Constant(c float64) Kernel { return leaf(algebra.One).Scale(c) }

// Add returns k + other.
func (k Kernel) Add(other Kernel) Kernel {
	return build(func() *algebra.Node { return algebra.Add(k.root(), other.root()) })
}

// Sub returns k − other.
func (k Kernel) Sub(other Kernel) Kernel { return k.Add(other.Scale(-1)) }

// Mul returns k·other.
func (k Kernel) Mul(other Kernel) Kernel {
	return build(func() *algebra.Node { return algebra.Multiply(k.root(), other.root()) })
}

// Pow returns the product of n copies of k.
func (k Kernel) Pow(n int) Kernel {
	return build(func() *algebra.Node { return algebra.Power(k.root(), n) })
}

// Scale returns c·k. It merges with other scales, and vanishes if it is 1.
func (k Kernel) Scale(c float64) Kernel { return k.with(algebra.Scaled, algebra.Real(c)) }

// Variance returns c·k, with a c that always stays a parameter of its own.
func (k Kernel) Variance(c float64) Kernel { return k.with(algebra.Scaled, algebra.Free(c)) }

// Shift returns k(x − c, y − c). c is one number, or one for each column.
func (k Kernel) Shift(c ...float64) Kernel { return k.with(algebra.Shifted, algebra.Reals(c...)) }

// ShiftEach returns k(x − cx, y − cy).
func (k Kernel) ShiftEach(cx, cy []float64) Kernel {
	return k.with(algebra.Shifted, algebra.Reals(cx...), algebra.Reals(cy...))
}

// Stretch returns k(x/c, y/c). c is one number, or one for each column.
func (k Kernel) Stretch(c ...float64) Kernel { return k.with(algebra.Stretched, algebra.Reals(c...)) }

// StretchEach returns k(x/cx, y/cy).
func (k Kernel) StretchEach(cx, cy []float64) Kernel {
	return k.with(algebra.Stretched, algebra.Reals(cx...), algebra.Reals(cy...))
}

// Select returns k on some columns of the inputs. Negative ones count from the end.
func (k Kernel) Select(columns ...int) Kernel {
	return k.with(algebra.Selected, algebra.Ints(columns...))
}

// SelectEach returns k on some columns of x and some of y. Nil keeps them all.
func (k Kernel) SelectEach(ofX, ofY []int) Kernel {
	selection := func(columns []int) algebra.Arg {
		if columns == nil {
			return algebra.Arg{}
		}
		return algebra.Ints(columns...)
	}
	return k.with(algebra.Selected, selection(ofX), selection(ofY))
}

// Transform returns k(f(x), f(y)).
func (k Kernel) Transform(f *Function) Kernel { return k.with(algebra.Transformed, f.arg()) }

// TransformEach returns k(fx(x), fy(y)). A nil function changes nothing.
func (k Kernel) TransformEach(fx, fy *Function) Kernel {
	return k.with(algebra.Transformed, fx.arg(), fy.arg())
}

// Periodic returns k on the sines and cosines of 2πx/period and 2πy/period.
// period is one number, or one for each column.
func (k Kernel) Periodic(period ...float64) Kernel {
	return k.with(algebra.Periodic, algebra.Reals(period...))
}

// EarthRadius is the Earth's mean radius in kilometres.
const EarthRadius = 6371.0088

// Spherical returns k on a sphere, for two columns that are longitude and latitude in
// degrees. k sees points in three dimensions, so its distances are chords, in the unit
// of the radius. That is not among the Params.
func (k Kernel) Spherical(radius float64) Kernel {
	return k.with(algebra.Spherical, algebra.Real(radius))
}

// Diff returns ∂²k/∂x[column]∂y[column], the kernel of a derivative process.
func (k Kernel) Diff(column int) Kernel { return k.with(algebra.Derivative, algebra.Int(column)) }

// DiffX returns ∂k/∂x[column].
func (k Kernel) DiffX(column int) Kernel {
	return k.with(algebra.Derivative, algebra.Int(column), algebra.Arg{})
}

// DiffY returns ∂k/∂y[column].
func (k Kernel) DiffY(column int) Kernel {
	return k.with(algebra.Derivative, algebra.Arg{}, algebra.Int(column))
}

// Reverse returns k(y, x).
func (k Kernel) Reverse() Kernel { return k.with(algebra.Reversed) }
