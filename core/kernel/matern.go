package kernel

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/bessel"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Matern returns the Matérn kernel of any order ν > 0: 2(z/2)^ν·K_ν(z)/Γ(ν) with
// z = √(2ν)‖x − y‖. ν is not among its Params.
func Matern(nu float64) Kernel { return leaf(matern, algebra.Real(nu)) }

// Matern12 returns the Matérn-1/2 kernel, exp(−‖x − y‖).
func Matern12() Kernel { return leaf(matern12) }

// Matern32 returns the Matérn-3/2 kernel, (1 + r)·exp(−r) with r = √3‖x − y‖.
func Matern32() Kernel { return leaf(matern32) }

// Matern52 returns the Matérn-5/2 kernel, (1 + r + r²/3)·exp(−r) with r = √5‖x − y‖.
func Matern52() Kernel { return leaf(matern52) }

var (
	matern = registerMatern("Matern", func(n *algebra.Node) float64 { return n.Args[0].Values[0] },
		algebra.Spec{Name: "nu", Type: algebra.Option, Domain: formula.Positive})
	matern12 = registerMatern("Matern12", func(*algebra.Node) float64 { return 0.5 })
	matern32 = registerMatern("Matern32", func(*algebra.Node) float64 { return 1.5 })
	matern52 = registerMatern("Matern52", func(*algebra.Node) float64 { return 2.5 })
)

func registerMatern(name string, nuOf func(*algebra.Node) float64, args ...algebra.Spec) *algebra.Kind {
	return algebra.Register(algebra.Kind{
		Name: name, Args: args, Traits: algebra.Radial,
		Smoothness: func(n *algebra.Node) int { return int(min(math.Ceil(2*nuOf(n))-1, 1000)) },
		Lower: func(s algebra.Scope) *formula.Expr {
			return maternProfile.With(min(nuOf(s.Node), 1e300)).Of(s.SqDist())
		},
	})
}

// closedForms has φ for half-integer orders, as polynomials in z that multiply exp(−z).
var closedForms = map[float64][]float64{
	0.5: {1}, 1.5: {1, 1}, 2.5: {1, 1, 1.0 / 3}, 3.5: {1, 1, 2.0 / 5, 1.0 / 15}, 4.5: {1, 1, 3.0 / 7, 2.0 / 21, 1.0 / 105},
}

// The derivative of φ by z² is −1/4(ν − 1) times the φ of order ν − 1.
var maternProfile = formula.Define("matern", func(order int, nu float64, args []*formula.Expr) *formula.Expr {
	rate, factor := 2*nu, 1.0
	for range order {
		if nu--; nu <= 0 {
			return nil
		}
		factor *= -rate / (4 * nu)
	}
	if polynomial := closedForms[nu]; polynomial != nil {
		r := boundedRoot(args[0].Times(rate))
		return r.Poly(polynomial...).Mul(r.Neg().Exp()).Times(factor)
	}
	return bessel.Normalised(nu, rate, args[0]).Times(factor)
})

// boundedRoot returns √s, held below where its powers would overflow. By then
// exp(−√s) is long zero.
func boundedRoot(s *formula.Expr) *formula.Expr { return s.Sqrt().Min(s.Graph().Const(1e6)) }
