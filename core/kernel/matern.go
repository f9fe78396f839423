package kernel

import (
	"math"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/combin"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/bessel"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/markov"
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
		Spectrum: func(d algebra.Draw) ([]float64, float64) { return maternFrequency(d, nuOf(d.Node)), 1 },
		Markov:   func(s algebra.Scope) *markov.Model { return maternModel(nuOf(s.Node), distance.Lag(s.X, s.Y)) },
	})
}

// closedForms has φ for half-integer orders, as polynomials in z that multiply exp(−z).
var closedForms = map[float64][]float64{
	0.5: {1}, 1.5: {1, 1}, 2.5: {1, 1, 1.0 / 3}, 3.5: {1, 1, 2.0 / 5, 1.0 / 15}, 4.5: {1, 1, 3.0 / 7, 2.0 / 21, 1.0 / 105},
}

// The derivative of φ by z² is −1/4(ν − 1) times the φ of order ν − 1.
var maternProfile = formula.Define("matern", func(order int, nu float64, args []*formula.Expr) *formula.Expr {
	if nu == 0.5 && order == 1 {
		// Derived, this would take twice the steps. It counts as 0 at 0, where it is infinite.
		r, zero := boundedRoot(args[0]), args[0].Graph().Const(0)
		return zero.IfLess(r, r.Neg().Exp().Times(-0.5).Div(r), zero)
	}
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

// maternFrequency draws from Student's t with 2ν degrees of freedom. For that,
// 2ν/(2ν + ‖ω‖²) has a beta distribution.
func maternFrequency(d algebra.Draw, nu float64) []float64 {
	const asGoodAsEQ = 1e5
	if nu > asGoodAsEQ {
		return d.Gaussian(1)
	}
	share := max(mathext.InvRegIncBeta(nu, float64(d.Width)/2, d.Tail), 1e-100)
	return d.Isotropic(math.Sqrt(2 * nu * (1 - share) / share))
}

// maternModel returns the model of a half-integer order, or nil. Its state is white noise
// after each of ν + 1/2 equal low-pass filters, and the last is the process. With z twice
// the gap in their time constant, all entries are Poisson probabilities of mean z.
func maternModel(nu float64, gap *formula.Expr) *markov.Model {
	size, g := len(closedForms[nu]), gap.Graph()
	if size == 0 {
		return nil
	}
	// By this z everything has decayed to zero, and its powers are still finite.
	const longest = 2000
	z := gap.Times(2 * math.Sqrt(2*nu)).Min(g.Const(longest))
	last := 2*size - 1
	powers := append(markov.Vector{halfDecay(z)}, make(markov.Vector, last)...)
	for k := 1; k <= last; k++ {
		powers[k] = powers[k-1].Mul(z.Times(1 / float64(k)))
	}
	tails := append(make(markov.Vector, last), poissonTail.With(float64(last)).Of(z))
	for k := last - 1; k > 0; k-- {
		tails[k] = powers[k].Mul(powers[0]).Add(tails[k+1])
	}
	covariance := markov.NewSymmetric(size, func(i, j int) *formula.Expr {
		return g.Const(float64(combin.Binomial(i+j, i)) / float64(combin.Binomial(last-1, size-1)))
	})
	return &markov.Model{
		Transition: markov.NewMatrix(size, func(i, j int) *formula.Expr {
			if j > i {
				return nil
			}
			return powers[i-j]
		}),
		Noise:       markov.NewSymmetric(size, func(i, j int) *formula.Expr { return tails[i+j+1].Mul(covariance[i][j]) }),
		Covariance:  covariance,
		Observation: append(make(markov.Vector, size-1), g.Const(1)),
	}
}

func halfDecay(z *formula.Expr) *formula.Expr { return z.Times(-0.5).Exp() }

func factorial(k int) float64 { return math.Gamma(float64(k + 1)) }

// poissonTail is the probability that a Poisson variable of mean z is at least its option.
// Where that is small, 1 less the others would cancel, so it is summed as a series.
var poissonTail = formula.Define("poisson_tail", func(order int, option float64, args []*formula.Expr) *formula.Expr {
	const smallTail = 1e-3
	z, least := args[0], int(option)
	decay := halfDecay(z).Square()
	switch {
	case order > 1:
		return nil
	case order == 1:
		return z.Pow(least - 1).Mul(decay).Times(1 / factorial(least-1))
	}
	seriesEnd := math.Pow(smallTail*factorial(least), 1/option)
	var terms []float64
	for k := 0; k <= least || math.Pow(seriesEnd, float64(k))/factorial(k) > 0x1p-53*smallTail; k++ {
		terms = append(terms, 1/factorial(k))
	}
	series := z.Poly(terms[least:]...).Mul(z.Pow(least)).Mul(decay)
	return z.IfLess(z.Graph().Const(seriesEnd), series, z.Graph().Const(1).Sub(z.Poly(terms[:least]...).Mul(decay)))
})
