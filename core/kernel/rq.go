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
		return s.SqDist().Mul(alpha.Inv().Times(0.5)).Log1p().Mul(alpha.Neg()).Exp()
	},
	// It is a mixture of EQ kernels, whose inverse squared lengths are gamma distributed.
	Spectrum: func(d algebra.Draw) ([]float64, float64) {
		alpha := min(d.Node.Args[0].Values[0], 1e15)
		return d.Gaussian(math.Sqrt(distuv.Gamma{Alpha: alpha, Beta: alpha, Src: d.Random}.Rand())), 1
	},
})
