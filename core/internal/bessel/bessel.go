// Package bessel writes out the normalised Bessel function
//
//	φ(z) = 2(z/2)^ν K_ν(z) / Γ(ν)
//
// as a formula, with coefficients that are worked out for the order ν at hand.
// It falls from 1 at z = 0 towards 0.
package bessel

import (
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

const (
	// From smoothOrder on, φ is so smooth at 0 that the tail's form serves for every z.
	smoothOrder = 20
	// The series serves below z = 2, and its terms past seriesTerms are below rounding.
	seriesEnd, seriesTerms = 2, 12
	// Beyond mostOrder, φ is a Gaussian to the last digit.
	mostOrder = 1e18
)

// Normalised returns φ at z = √(rate·s).
func Normalised(nu, rate float64, s *formula.Expr) *formula.Expr {
	g := s.Graph()
	if nu > mostOrder {
		nu, rate = mostOrder, rate/nu*mostOrder
	}
	value := tail(nu, rate, s)
	if nu < smoothOrder {
		v := s.Times(rate / 4)
		value = v.IfLess(g.Const(seriesEnd*seriesEnd/4), series(nu, v, s.Log().Plus(math.Log(rate/4))), value)
	}
	return s.IfLess(g.ByPrecision(0x1p-126, 0x1p-1022), g.Const(1), value)
}

// series returns φ at z = 2√v, from
//
//	φ = Σ vᵏ/(k! (1−ν)ₖ) − v^ν·Γ(1−ν)/Γ(1+ν)·Σ vʲ/(j! (1+ν)ⱼ).
//
// With ν = n + μ, term n + j of the first sum and term j of the second have
// opposite poles at μ = 0. Writing v^μ as 1 + μE cancels them in the coefficients.
func series(nu float64, v, logV *formula.Expr) *formula.Expr {
	n := int(math.Round(nu))
	mu := nu - float64(n)
	if mu == 0 {
		mu = 1e-20
	}
	regular, singular := make([]float64, n+seriesTerms), make([]float64, n+seriesTerms)
	// logRatio is that of a term of the second sum to its partner, at v = 1.
	term, logRatio := 1.0, logGammaRatio(mu)
	for k := range regular {
		if k > 0 {
			term /= float64(k) * (float64(k-n) - mu)
			logRatio -= math.Log1p(mu / float64(k))
		}
		if k > n {
			logRatio += math.Log1p(-mu / float64(k-n))
		}
		if regular[k] = term; k >= n {
			regular[k], singular[k] = -term*math.Expm1(logRatio), -term*mu*math.Exp(logRatio)
		}
	}
	e := logV.Times(mu).Expm1().Times(1 / mu)
	return v.Poly(singular...).Mul(e).Add(v.Poly(regular...))
}

// logGammaRatio returns ln Γ(1−μ) − ln Γ(1+μ), to full precision however small |μ| ≤ ½ is.
func logGammaRatio(mu float64) float64 {
	const euler = 0.57721566490153286061
	sum := 0.0
	for k := 57.0; k > 1; k -= 2 {
		sum = (sum + mathext.Zeta(k, 1)/k) * mu * mu
	}
	return 2 * mu * (euler + sum)
}
