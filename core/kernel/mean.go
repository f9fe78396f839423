package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
)

// Mean is a mean function m(x). Its zero value is the zero mean. Compare means with Equal.
type Mean evaluate.Expression

func buildMean(construct func() *algebra.Node) Mean { return Mean(evaluate.Build(construct)) }

func (m Mean) tree() *evaluate.Tree { return evaluate.Expression(m).Tree(true) }
func (m Mean) root() *algebra.Node  { return m.tree().Root }

func (m Mean) with(kind *algebra.Kind, arg algebra.Arg) Mean {
	return buildMean(func() *algebra.Node { return kind.Of(m.root(), arg) })
}

// ZeroMean returns the mean m(x) = 0. A GP's fit keeps it, whereas it supplies a
// constant in place of the zero value of Mean.
func ZeroMean() Mean {
	return buildMean(func() *algebra.Node { return algebra.New(algebra.Zero, true, nil) })
}

// ConstantMean returns the mean m(x) = c. c is a parameter, even if it is 0 or 1.
func ConstantMean(c float64) Mean {
	return buildMean(func() *algebra.Node { return algebra.Constant(true, algebra.Free(c)) })
}

// Add returns m + other.
func (m Mean) Add(other Mean) Mean {
	return buildMean(func() *algebra.Node { return algebra.Add(m.root(), other.root()) })
}

// Sub returns m − other.
func (m Mean) Sub(other Mean) Mean { return m.Add(other.Scale(-1)) }

// Mul returns m·other.
func (m Mean) Mul(other Mean) Mean {
	return buildMean(func() *algebra.Node { return algebra.Multiply(m.root(), other.root()) })
}

// Pow returns the product of n copies of m.
func (m Mean) Pow(n int) Mean {
	return buildMean(func() *algebra.Node { return algebra.Power(m.root(), n) })
}

// Scale returns c·m.
func (m Mean) Scale(c float64) Mean { return m.with(algebra.Scaled, algebra.Real(c)) }

// Shift returns m(x − c). c is one number, or one for each column.
func (m Mean) Shift(c ...float64) Mean { return m.with(algebra.Shifted, algebra.Reals(c...)) }

// Stretch returns m(x/c). c is one number, or one for each column.
func (m Mean) Stretch(c ...float64) Mean { return m.with(algebra.Stretched, algebra.Reals(c...)) }

// Select returns m on some columns of the inputs. Negative ones count from the end.
func (m Mean) Select(columns ...int) Mean { return m.with(algebra.Selected, algebra.Ints(columns...)) }

// Transform returns m(f(x)).
func (m Mean) Transform(f *Function) Mean { return m.with(algebra.Transformed, f.arg()) }

// Diff returns ∂m/∂x[column].
func (m Mean) Diff(column int) Mean { return m.with(algebra.Derivative, algebra.Int(column)) }
