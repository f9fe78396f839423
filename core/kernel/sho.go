package kernel

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/markov"
)

// SHO returns the kernel of a damped harmonic oscillator that white noise drives, with
// unit variance. omega is its undamped angular frequency, and q its quality factor. With
// τ = omega·|x − y|, ζ = 1/2q and η = √(1 − ζ²), it is
//
//	exp(−ζτ)·(cos ητ + ζ·sin(ητ)/η),
//
// which continues through q = 1/2 into hyperbolic functions. Several columns give the
// product over them.
func SHO(omega, q float64) Kernel { return leaf(sho, algebra.Real(omega), algebra.Real(q)) }

var sho = algebra.Register(algebra.Kind{
	Name: "SHO", Traits: algebra.Stationary | algebra.Symmetric, Smoothness: algebra.Differentiable(2),
	Args: []algebra.Spec{
		{Name: "omega", Domain: formula.Positive, Positive: true, Role: algebra.AngularFrequency},
		{Name: "q", Domain: formula.Positive, Positive: true, Role: algebra.Quality},
	},
	Lower: func(s algebra.Scope) *formula.Expr {
		factors := make([]*formula.Expr, s.X.Width())
		for c := range factors {
			factors[c] = shoProfile.Of(distance.Difference(s.X, s.Y, c).Mul(s.Param(0)).Square(), dampingRatio(s))
		}
		return formula.Fold(factors, (*formula.Expr).Mul)
	},
	Markov:   shoModel,
	Spectrum: shoFrequency,
})

// shoFrequency draws for each column from the density 2ζ/π((1 − ω²)² + 4ζ²ω²), in units of
// omega. There ω − 1/ω has a Cauchy distribution, and of the two ω that give a value
// each has the probability 1/(1 + ω²). The draw takes them equally often.
func shoFrequency(d algebra.Draw) (frequency []float64, weight float64) {
	omega, q := d.Node.Args[0].Values[0], d.Node.Args[1].Values[0]
	frequency, weight = make([]float64, d.Width), 1
	for k, c := range d.Random.Perm(d.Width) {
		if k > 0 {
			d.Tail = 1 - d.Random.Float64()
		}
		half := 0.5 / (q * math.Tan(math.Pi*d.Tail/2))
		root := half + math.Hypot(half, 1)
		if d.Random.IntN(2) == 0 {
			root = 1 / root
		}
		frequency[c], weight = omega*root*float64(2*d.Random.IntN(2)-1), weight*2/(1+root*root)
	}
	return frequency, weight
}

// dampingRatio returns ζ, held where its square is finite.
func dampingRatio(s algebra.Scope) *formula.Expr {
	return s.Param(1).Max(s.Graph().ByPrecision(1e-15, 1e-50)).Inv().Times(0.5)
}

// shoProfile is the kernel as a function of τ² and ζ.
var shoProfile = formula.Define("sho", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	g, zeta := args[0].Graph(), args[1]
	tau := args[0].Max(g.ByPrecision(1e-36, 1e-200)).Min(g.ByPrecision(1e24, 1e100)).Sqrt()
	switch order {
	case 0:
		return shoByDamping.Of(zeta, tau)
	case 1:
		// The derivatives of sinc cancel near 0 at every damping.
		_, sinc, _ := oscillation(tau, zeta, true)
		return sinc.Times(-0.5)
	}
	return nil
})

// shoByDamping is the kernel as a function of ζ and τ. Near τ = 0 its slope is τ³/3,
// which the chain rule would leave as a difference of terms of size τ.
var shoByDamping = formula.Define("sho_by_damping", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	zeta, tau := args[0], args[1]
	cosine, sinc, gap := oscillation(tau, zeta, false)
	switch order {
	case 0:
		return sinc.Mul(tau).Mul(zeta).Add(cosine)
	case 1:
		return gap.Mul(tau)
	}
	return nil
})

// oscillation returns exp(−ζτ)·cos ητ, exp(−ζτ)·sin(ητ)/ητ, and the second less the first, over η².
//
// Each has a power series in (ητ)², which serves near 0, and so across critical damping.
// Well below that damping the first two skip their series, unless alwaysSeries is set.
// Every branch stays finite where another is chosen, and so do its derivatives.
func oscillation(tau, zeta *formula.Expr, alwaysSeries bool) (cosine, sinc, gap *formula.Expr) {
	const seriesEnd, seriesTerms = 0.25, 8
	g := tau.Graph()
	etaSquared := zeta.Neg().Plus(1).Mul(zeta.Plus(1))
	square := etaSquared.Mul(tau.Square())
	var even, odd, between [seriesTerms]float64
	for k := range even {
		even[k] = float64(1-2*(k%2)) / factorial(2*k)
		odd[k] = even[k] / float64(2*k+1)
		between[k] = odd[k] / float64(2*k+3)
	}
	near := square.Min(g.Const(1)).Max(g.Const(-1))
	eta := etaSquared.Abs().Max(g.Const(1e-18)).Sqrt()
	ifDamped := func(then, otherwise *formula.Expr) *formula.Expr {
		return etaSquared.IfLess(g.Const(0.25), then, otherwise)
	}
	angle, decay := eta.Mul(tau).Max(ifDamped(g.Const(seriesEnd), g.Const(1e-30))), tau.Mul(zeta.Neg()).Exp()
	// Overdamped, the rates are ζ + |η| and its reciprocal.
	slow, fast := tau.Div(zeta.Add(eta).Neg()).Exp().Times(0.5), tau.Mul(zeta.Add(eta).Neg()).Exp().Times(0.5)
	ifNear := func(then, otherwise *formula.Expr) *formula.Expr {
		return square.Abs().IfLess(g.Const(seriesEnd), then, otherwise)
	}
	choose := func(series []float64, under, over *formula.Expr) *formula.Expr {
		far := g.Const(0).IfLess(etaSquared, under.Mul(decay), over)
		anywhere := ifNear(near.Poly(series...).Mul(decay), far)
		if alwaysSeries {
			return anywhere
		}
		return ifDamped(anywhere, far)
	}
	halfTurns, inverse := angle.Times(1/math.Pi), angle.Inv()
	cosine = choose(even[:], halfTurns.CosPi(), slow.Add(fast))
	sinc = choose(odd[:], halfTurns.SinPi().Mul(inverse), slow.Sub(fast).Mul(inverse))
	divisor := g.Const(0).IfLess(etaSquared.Abs(), etaSquared, g.Const(1))
	return cosine, sinc, ifNear(near.Poly(between[:]...).Mul(decay).Mul(tau.Square()), sinc.Sub(cosine).Mul(divisor.Inv()))
}

// shoModel has the state (f, f′/omega), whose covariance is the identity.
func shoModel(s algebra.Scope) *markov.Model {
	zeta, one := dampingRatio(s), s.Const(1)
	tau := distance.Lag(s.X, s.Y).Mul(s.Param(0)).Min(s.Const(1e50))
	cosine, sinc, _ := oscillation(tau, zeta, true)
	response := sinc.Mul(tau)
	damped := response.Mul(zeta)
	kernel := cosine.Add(damped)

	// The noise of f is 4ζ times the integral of the squared response to an impulse.
	const seriesEnd = 0.25
	rate := zeta.Times(2).Plus(1)
	scaled := tau.Mul(rate)
	series := integratedSquaredResponse(scaled.Min(s.Const(seriesEnd)), zeta, rate).Mul(zeta.Times(4))
	position := scaled.IfLess(s.Const(seriesEnd), series, one.Sub(kernel.Square()).Sub(response.Square()))
	cross, velocity := damped.Mul(response).Times(2), damped.Mul(cosine).Times(4).Add(position)
	return &markov.Model{
		Transition:  markov.Matrix{{kernel, response}, {response.Neg(), cosine.Sub(damped)}},
		Noise:       markov.Matrix{{position, cross}, {cross, velocity}},
		Covariance:  markov.Diagonal(markov.Vector{one, one}),
		Observation: markov.Vector{one, nil},
	}
}

// integratedSquaredResponse returns ∫ r² dτ up to τ = u/rate, where r″ + 2ζr′ + r = 0
// from r = 0 and r′ = 1. It is a Taylor series in u, which must be at most 1/4.
func integratedSquaredResponse(u, zeta, rate *formula.Expr) *formula.Expr {
	const terms = 14
	// These are the coefficients of u, u², and so on in r.
	friction, stiffness := zeta.Times(2).Div(rate), rate.Inv().Square()
	r := markov.Vector{rate.Inv(), friction.Div(rate).Times(-0.5)}
	for k := 1; len(r) < terms; k++ {
		r = append(r, r[k].Mul(friction).Times(float64(k+1)).Add(r[k-1].Mul(stiffness)).Times(-1/float64((k+1)*(k+2))))
	}
	var total *formula.Expr
	for k := terms - 1; k >= 0; k-- {
		reversed := markov.NewVector(k+1, func(i int) *formula.Expr { return r[k-i] })
		total = markov.Plus(markov.Times(total, u), reversed.Dot(r).Times(1/float64(k+3)))
	}
	return total.Mul(u.Pow(3)).Mul(rate.Inv())
}
