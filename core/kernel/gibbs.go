package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Gibbs returns the kernel whose length scale ℓ varies from point to point:
//
//	Π_c √(2ℓ_c(x)ℓ_c(y)/w_c) · exp(−Σ_c (x_c − y_c)²/w_c),  w_c = ℓ_c(x)² + ℓ_c(y)².
//
// lengths returns one value, or one for each column. Their signs do not matter.
func Gibbs(lengths *Function) Kernel { return leaf(gibbs, lengths.arg()) }

var gibbs = algebra.Register(algebra.Kind{
	Name: "Gibbs", Traits: algebra.Symmetric,
	Args: []algebra.Spec{{Name: "lengths", Type: algebra.Foreign}},
	Lower: func(s algebra.Scope) *formula.Expr {
		atX, atY := s.Apply(0, 0, s.X).Value().Abs(), s.Apply(0, 0, s.Y).Value().Abs()
		factors := make([]*formula.Expr, s.X.Fit("the result of lengths", atX).Width)
		for c := range factors {
			a, b := atX.Take(c), atY.Take(c)
			w := a.Square().Add(b.Square())
			square, columns := s.SqDist(), s.X.Width()
			if len(factors) > 1 {
				square, columns = distance.Difference(s.X, s.Y, c).Square(), 1
			}
			overlap := a.Times(2).Mul(b).Div(w)
			factors[c] = overlap.Pow(columns / 2).Mul(overlap.Sqrt().Pow(columns % 2)).Mul(square.Div(w).Neg().Exp())
		}
		return formula.Fold(factors, (*formula.Expr).Mul)
	},
})
