package bessel

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// tail returns φ at z = √(rate·s), from the saddle point of K's integral:
//
//	φ = exp(ν·ln(1 + d/2ν) − d) · I(d)/I(0),  with q = √(ν² + z²) and d = q − ν.
//
// √q·I is smooth and of order 1 as a function of 1/q, so a polynomial fits it.
func tail(nu, rate float64, s *formula.Expr) *formula.Expr {
	// q is in units that keep its square from overflowing.
	unit, first, whole := max(nu, 1), nu, integral(max(nu, smoothOrder), 0)
	if nu < smoothOrder {
		first, whole = math.Hypot(nu, seriesEnd), math.Gamma(nu)*math.Exp(nu)/math.Pow(nu, nu)
	}
	coefficients := fit(func(x float64) float64 {
		q := 2 * first / (x + 1)
		return integral(nu, q-nu) * math.Sqrt(q/unit) / whole
	})

	zz := s.Times(rate / unit).Min(s.Graph().Const(1e12))
	q := zz.Times(1 / unit).Plus(nu / unit * nu / unit).Sqrt()
	d, t := zz.Div(q.Plus(nu/unit)), q.Inv()
	decay := d.Times(0.5 / nu).Log1p().Times(nu).Sub(d).Exp()
	return t.Times(2 * first / unit).Plus(-1).Poly(coefficients...).Mul(t.Sqrt()).Mul(decay)
}

// integral returns I(d) = ∫ exp(−d(cosh δ − 1) − ν(e^δ − 1 − δ)) dδ. The
// trapezoidal rule converges geometrically on it.
func integral(nu, d float64) float64 {
	step, sum := 0.2/math.Sqrt(nu+d), 1.0
	for _, direction := range []float64{-step, step} {
		for k, value := 1.0, 1.0; value > 1e-20; k++ {
			half := math.Sinh(k * direction / 2)
			value = math.Exp(-2*d*half*half - nu*expTail(k*direction))
			sum += value
		}
	}
	return sum * step
}

// expTail returns eˣ − 1 − x without cancellation.
func expTail(x float64) float64 {
	if math.Abs(x) > 0.5 {
		return math.Expm1(x) - x
	}
	sum := 0.0
	for k := 18.0; k >= 2; k-- {
		sum = (sum + 1) * x / k
	}
	return sum * x
}

// fit returns the coefficients of a polynomial that matches f on [−1, 1] to
// near rounding, by interpolating at Chebyshev points.
func fit(f func(float64) float64) []float64 {
	const nodes = 48
	chebyshev := make([]float64, nodes)
	for j := range nodes {
		angle := math.Pi * (float64(j) + 0.5) / nodes
		value := f(math.Cos(angle))
		for k := range chebyshev {
			chebyshev[k] += 2 * value * math.Cos(float64(k)*angle) / nodes
		}
	}
	chebyshev[0] /= 2
	for len(chebyshev) > 1 && math.Abs(chebyshev[len(chebyshev)-1]) < 2e-14*chebyshev[0] {
		chebyshev = chebyshev[:len(chebyshev)-1]
	}

	// Clenshaw's recurrence, on the coefficients of polynomials.
	next, after := make([]float64, len(chebyshev)), make([]float64, len(chebyshev))
	for k, c := range slices.Backward(chebyshev) {
		for power := range after {
			if after[power] = -after[power]; power > 0 {
				after[power] += float64(min(k+1, 2)) * next[power-1]
			}
		}
		after[0] += c
		next, after = after, next
	}
	return next
}
