// Package divergence builds and runs the programs of divergences between
// distributions, and of single distributions' densities and draws.
package divergence

import (
	"fmt"
	"math"

	"github.com/mercer-ml/mercer/core/internal/family"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

type expr = *formula.Expr

// Measure is what a program computes for each element.
type Measure string

// The measures. Their arguments are those of the posterior and then the prior,
// except as noted.
const (
	GaussianKL  Measure = "gaussian_kl"
	GeometricJS Measure = "geometric_js"
	// EvenJS is GeometricJS at α = ½, which needs one logarithm less.
	EvenJS Measure = "even_js"
	// ReverseGaussianKL is GeometricJS at α = 1.
	ReverseGaussianKL Measure = "reverse_gaussian_kl"
	// SampledKL, ReverseKL and GeneralizedJS give the sum over the samples.
	SampledKL     Measure = "sampled_kl"
	ReverseKL     Measure = "reverse_kl"
	GeneralizedJS Measure = "generalized_js"

	// Scale and Draw have no prior.
	Scale Measure = "scale"
	Draw  Measure = "draw"
	// LogDensity and Density take a point in place of the prior's arguments.
	LogDensity Measure = "log_density"
	Density    Measure = "density"
	// HalfJS is one draw's term in GeneralizedJS, from its own and the other log
	// density. Alpha is its own share of the mixture.
	HalfJS Measure = "half_js"
)

// At returns the measure that m becomes for the given α.
func (m Measure) At(alpha float64) Measure {
	switch {
	case m == GeometricJS && alpha == 0:
		return GaussianKL
	case m == GeometricJS && alpha == 0.5:
		return EvenJS
	case m == GeometricJS && alpha == 1:
		return ReverseGaussianKL
	case m == GeneralizedJS && alpha == 0:
		return SampledKL
	case m == GeneralizedJS && alpha == 1:
		return ReverseKL
	}
	return m
}

// Sampled reports whether m is a sum over samples.
func (m Measure) Sampled() bool { return m == SampledKL || m == ReverseKL || m == GeneralizedJS }

func (m Measure) closed() bool {
	return m == GaussianKL || m == GeometricJS || m == EvenJS || m == ReverseGaussianKL
}

// Spec describes a program.
//
// Its parameters are the arguments that are not arrays, then α, a weight that
// multiplies the result, and a key for noise. Its arrays are the other arguments,
// then any cotangent, and if it is sampled one with a row for each sample and no
// columns. Its outputs are the elements, their total and the gradients.
type Spec struct {
	Measure          Measure
	Posterior, Prior family.Name
	// Softplus makes the posterior's second argument softplus(ρ), given ρ.
	Softplus bool
	// Arrays has bit k set if argument k is an array, and Gradients if the kth
	// array's gradient is wanted.
	Arrays, Gradients uint
	// Total leaves out the elements.
	Total bool
	// Backward leaves only the gradients. Those of the elements take a cotangent.
	Backward bool
	// Pairs makes the arrays pairs, and not points of one column.
	Pairs bool
	// quick marks a program whose total is not finite if the scales are invalid or extreme.
	// Run tries that first.
	quick bool
}

type builder struct {
	Spec
	g      *formula.Graph
	params []formula.Param
	arrays []expr
	axes   formula.Axes
}

// Program builds what s describes.
func (s Spec) Program() *formula.Program {
	b := &builder{Spec: s, g: formula.NewGraph(), axes: formula.Rows}
	if s.Pairs {
		b.axes = formula.Pairs
	}
	var args, wanted []expr
	for k, argument := range s.Arguments() {
		args = append(args, b.argument(k, argument))
		if s.Arrays>>k&1 == 1 && s.Gradients>>(len(b.arrays)-1)&1 == 1 {
			wanted = append(wanted, args[k])
		}
	}
	alpha, weight := b.param(family.Argument{}, 1), b.param(family.Argument{}, 1)
	noise := formula.Noise{Key: b.param(family.Argument{}, formula.KeyWidth), Axes: b.axes}
	seed := weight
	if s.Backward && !s.Total {
		seed = b.array(b.axes, 1).Mul(weight)
	}
	if s.Measure.Sampled() {
		noise.Axes = formula.Pairs
		b.array(formula.Cols, 0)
	}

	terms := b.measure(args, alpha, noise).Spread(noise.Axes, 1)
	var outputs []expr
	if !s.Backward && !s.Total {
		if outputs = []expr{terms}; s.Measure.Sampled() {
			outputs[0] = terms.Sum(formula.Cols).Mul(weight)
		}
	}
	if !s.Backward {
		outputs = append(outputs, terms.Sum(noise.Axes).Mul(weight))
	}
	return formula.NewProgram(b.params, b.arrays, append(outputs, terms.Gradients(seed, wanted...)...)...)
}

// Arguments lists those of the measure, under the names that users know.
func (s Spec) Arguments() []family.Argument {
	if s.Measure == HalfJS {
		return make([]family.Argument, 2)
	}
	var all []family.Argument
	add := func(owner string, name family.Name) {
		for k, argument := range name.Family().Arguments {
			if s.Measure.closed() {
				argument.Name = owner + [...]string{"_mu", "_sigma"}[k]
			} else if s.Prior != "" {
				argument.Name = "the " + owner + "'s " + argument.Name
			}
			all = append(all, argument)
		}
	}
	if add("posterior", s.Posterior); s.Softplus {
		all[1] = family.Argument{Name: "rho"}
	}
	if s.Prior != "" {
		add("prior", s.Prior)
	} else if s.Measure == LogDensity || s.Measure == Density {
		all = append(all, family.Argument{Name: "x"})
	}
	return all
}

// measure returns the formula for one element, or for one of its samples.
func (b *builder) measure(args []expr, alpha expr, noise formula.Noise) expr {
	if b.Measure == HalfJS {
		return mixture{alpha}.term(mixture{alpha}.excess(args[1].Sub(args[0])))
	}
	count := len(b.Posterior.Family().Arguments)
	q, rest := sideOf(b.Posterior, args[:count], b.Softplus), args[count:]
	switch b.Measure {
	case Scale:
		return q.Scale
	case Draw:
		return q.Draw(noise).Mul(q.Scale).Add(q.Loc)
	case LogDensity:
		return q.logDensityAt(rest[0])
	case Density:
		return q.logDensityAt(rest[0]).Exp()
	}
	p := sideOf(b.Prior, rest, false)
	switch c := b.compare(q, p); b.Measure {
	case GaussianKL:
		return c.gaussianKL()
	case ReverseGaussianKL:
		return b.compare(p, q).gaussianKL()
	case GeometricJS:
		return geometricJS.Of(c.logRatio, c.ratio.Stop(), c.shift, alpha).Add(c.logShortfall.Mul(alpha.Plus(-0.5)))
	case EvenJS:
		return evenJS.Of(c.logRatio, c.ratio.Stop(), c.shift)
	case SampledKL:
		return c.logOdds(q, p, noise).Neg()
	case ReverseKL:
		return b.compare(p, q).logOdds(p, q, noise).Neg()
	case GeneralizedJS:
		// The halves share their noise, which biases neither.
		m := mixture{alpha}
		return m.sampledJS(c, q, p, noise).Add(mixture{m.rest()}.sampledJS(b.compare(p, q), p, q, noise))
	}
	panic(fmt.Sprintf("divergence: no measure %q", b.Measure))
}

// argument declares the kth. An array's entries outside its domain become NaN,
// so that one negative scale does not cancel against another.
func (b *builder) argument(k int, a family.Argument) expr {
	if b.Arrays>>k&1 == 0 {
		return b.param(a, 1)
	}
	array := b.array(b.axes, 1)
	// In a closed form, the posterior's scale spoils the logarithm of the ratio by itself.
	if a.Domain == formula.Positive && !(b.quick && b.Measure.closed() && k == 1) {
		return b.g.Const(0).IfLess(array, array, b.g.Const(math.NaN()))
	}
	return array
}

func (b *builder) array(axes formula.Axes, width int) expr {
	b.arrays = append(b.arrays, b.g.Input(axes, width))
	return b.arrays[len(b.arrays)-1]
}

func (b *builder) param(a family.Argument, width int) expr {
	input := b.g.Input(formula.Fixed, width)
	b.params = append(b.params, formula.Param{Input: input, Name: a.Name, Domain: a.Domain})
	return input
}
