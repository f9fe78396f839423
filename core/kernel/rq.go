package kernel

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// RQ returns the rational quadratic kernel, (1 + ‖x − y‖²/2α)^−α, for α > 0.
func RQ(alpha float64) Kernel { return leaf(rq, algebra.Real(alpha)) }

var rq = algebra.Register(algebra.Kind{
	Name: "RQ", Traits: algebra.Radial,
	Args: []algebra.Spec{{Name: "alpha", Domain: formula.Positive, Positive: true}},
	Lower: func(s algebra.Scope) *formula.Expr {
		// Beyond these bounds the kernel is 1, or EQ, to the last digit.
		g := s.Graph()
		alpha := s.Param(0).Max(g.ByPrecision(1e-12, 1e-30)).Min(g.ByPrecision(1e15, 1e30))
		return rqExponent.Of(alpha, s.SqDist()).Exp()
	},
	// It is a mixture of EQ kernels, whose inverse squared lengths are gamma distributed.
	Spectrum: func(d algebra.Draw) ([]float64, float64) {
		alpha := min(d.Node.Args[0].Values[0], 1e15)
		return d.Gaussian(math.Sqrt(distuv.Gamma{Alpha: alpha, Beta: alpha, Src: d.Random}.Rand())), 1
	},
})

// rqExponent is −α·log(1 + u) with u = r²/2α, as a function of α and r².
var rqExponent = formula.Define("rq_exponent", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	g, alpha := args[0].Graph(), args[0]
	u := args[1].Mul(alpha.Inv().Times(0.5))
	switch order {
	case 0:
		return u.Log1p().Mul(alpha.Neg())
	case 1:
		// The slope is w + log(1 − w) with w = u/(1 + u), which cancels for close points and for a large α.
		const seriesEnd, seriesTerms = 0.0625, 11
		series := make([]float64, seriesTerms)
		for k := range series {
			series[k] = -1 / float64(k+2)
		}
		// Where u overflows, the kernel's 0 must meet a finite slope.
		w := u.Min(g.ByPrecision(math.MaxFloat32, math.MaxFloat64)).Mul(u.Plus(1).Inv())
		return w.IfLess(g.Const(seriesEnd), w.Poly(series...).Mul(w).Mul(w), w.Sub(u.Log1p()))
	}
	return nil
})
