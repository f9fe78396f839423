package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Log returns the logarithmic kernel, ln(1 + r)/r with r = ‖x − y‖.
func Log() Kernel { return leaf(logKernel) }

var logKernel = algebra.Register(algebra.Kind{
	Name: "LogKernel", Traits: algebra.Radial, Smoothness: algebra.Differentiable(0),
	Lower: func(s algebra.Scope) *formula.Expr { return logProfile.Of(s.SqDist()) },
})

// Below logSeriesEnd the slope in r comes from its series, since the closed form cancels.
const logSeriesEnd, logSeriesTerms = 0.125, 18

var logProfile = formula.Define("log_kernel", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	s, g := args[0], args[0].Graph()
	r := s.Sqrt().Max(g.ByPrecision(1e-30, 1e-200)).Min(g.ByPrecision(1e30, 1e200))
	value := r.Log1p().Div(r)
	switch order {
	case 0:
		return value
	case 1:
		series := make([]float64, logSeriesTerms)
		for k := range series {
			series[k] = float64((2*(k%2)-1)*(k+1)) / float64(k+2)
		}
		slope := r.IfLess(g.Const(logSeriesEnd), r.Poly(series...), r.Plus(1).Inv().Sub(value).Div(r))
		return g.Const(0).IfLess(s, slope.Div(r.Times(2)), g.Const(0))
	}
	return nil
})
