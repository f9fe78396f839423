package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Matern12 returns the Matérn-1/2 kernel, exp(−‖x − y‖).
func Matern12() Kernel { return leaf(matern12) }

// Matern32 returns the Matérn-3/2 kernel, (1 + r)·exp(−r) with r = √3‖x − y‖.
func Matern32() Kernel { return leaf(matern32) }

// Matern52 returns the Matérn-5/2 kernel, (1 + r + r²/3)·exp(−r) with r = √5‖x − y‖.
func Matern52() Kernel { return leaf(matern52) }

var (
	matern12 = halfIntegerMatern("Matern12", [][]float64{{1}})
	matern32 = halfIntegerMatern("Matern32", [][]float64{{1, 1}, {-1.0 / 2}})
	matern52 = halfIntegerMatern("Matern52", [][]float64{{1, 1, 1.0 / 3}, {-1.0 / 6, -1.0 / 6}, {1.0 / 12}})
)

// halfIntegerMatern registers the kernel whose profile in r², and each derivative
// of it that is finite at 0, is one of the polynomials in r times exp(−r).
func halfIntegerMatern(name string, polynomials [][]float64) *algebra.Kind {
	profile := formula.Define(name, func(order int, _ float64, args []*formula.Expr) *formula.Expr {
		if order >= len(polynomials) {
			return nil
		}
		r := boundedRoot(args[0])
		return r.Poly(polynomials[order]...).Mul(r.Neg().Exp())
	})
	twiceNu := 2*len(polynomials) - 1
	return algebra.Register(algebra.Kind{
		Name: name, Traits: algebra.Radial, Smoothness: algebra.Differentiable(twiceNu - 1),
		Lower: func(s algebra.Scope) *formula.Expr { return profile.Of(s.SqDist().Times(float64(twiceNu))) },
	})
}

// boundedRoot returns √s, held below where its powers would overflow. By then
// exp(−√s) is long zero.
func boundedRoot(s *formula.Expr) *formula.Expr { return s.Sqrt().Min(s.Graph().Const(1e6)) }
