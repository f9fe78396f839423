// Package divergence builds the programs of divergences between distributions,
// and of single distributions' densities and draws.
package divergence

import (
	"fmt"
	"slices"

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
	case m == GeneralizedJS && alpha == 0:
		return SampledKL
	case m == GeneralizedJS && alpha == 1:
		return ReverseKL
	}
	return m
}

func (m Measure) sampled() bool { return m == SampledKL || m == ReverseKL || m == GeneralizedJS }

// Spec describes a program. Its parameters are the arguments that are not
// arrays, then α, a weight that multiplies the result, and a key for noise. Its
// arrays are the other arguments, and if it is sampled one with a row for each
// sample and no columns.
type Spec struct {
	Measure          Measure
	Posterior, Prior family.Name
	// Arrays has bit k set if argument k is an array.
	Arrays uint
	// Pairs makes the arrays pairs, and not points of one column.
	Pairs bool
	// Softplus makes the posterior's second argument softplus(ρ), given ρ.
	Softplus bool
	// Total sums over the elements.
	Total bool
	// Gradients adds the gradient of each array to the outputs.
	Gradients bool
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
	measure := b.arguments()
	arguments := slices.Clone(b.arrays)
	alpha, weight := b.param(family.Argument{}, 1), b.param(family.Argument{}, 1)
	noise := formula.Noise{Key: b.param(family.Argument{}, formula.KeyWidth), Axes: b.axes}
	if s.Measure.sampled() {
		noise.Axes = formula.Pairs
		b.arrays = append(b.arrays, b.g.Input(formula.Cols, 0))
	}

	result := measure(alpha, noise).Spread(noise.Axes, 1)
	if s.Total {
		result = result.Sum(noise.Axes).Mul(weight)
	} else if s.Measure.sampled() {
		result = result.Sum(formula.Cols).Mul(weight)
	}
	outputs := []expr{result}
	if s.Gradients {
		outputs = append(outputs, result.Gradients(b.g.Const(1), arguments...)...)
	}
	return formula.NewProgram(b.params, b.arrays, outputs...)
}

// arguments declares those of the measure, and returns its formula.
func (b *builder) arguments() func(alpha expr, noise formula.Noise) expr {
	if b.Measure == HalfJS {
		own, other := b.argument(family.Argument{}), b.argument(family.Argument{})
		return func(alpha expr, _ formula.Noise) expr {
			return mixture{alpha}.term(mixture{alpha}.excess(other.Sub(own)))
		}
	}
	q := b.side(b.Posterior, b.Softplus)
	var p side
	var point expr
	if b.Prior != "" {
		p = b.side(b.Prior, false)
	} else if b.Measure == LogDensity || b.Measure == Density {
		point = b.argument(family.Argument{})
	}
	logDensity := func() expr { return q.LogDensity(point.Sub(q.Loc).Div(q.Scale)).Sub(q.Scale.Log()) }

	return func(alpha expr, noise formula.Noise) expr {
		switch b.Measure {
		case GaussianKL:
			return compare(q, p).gaussianKL()
		case GeometricJS:
			return compare(q, p).geometricJS(alpha)
		case SampledKL:
			return logOdds(q, p, noise).Neg()
		case ReverseKL:
			return logOdds(p, q, noise).Neg()
		case GeneralizedJS:
			// The halves share their noise, which biases neither.
			m := mixture{alpha}
			return m.sampledJS(q, p, noise).Add(mixture{m.rest()}.sampledJS(p, q, noise))
		case Scale:
			return q.Scale
		case Draw:
			return q.Draw(noise).Mul(q.Scale).Add(q.Loc)
		case LogDensity:
			return logDensity()
		case Density:
			return logDensity().Exp()
		}
		panic(fmt.Sprintf("divergence: no measure %q", b.Measure))
	}
}

func (b *builder) side(name family.Name, fromRho bool) side {
	f := name.Family()
	args := make([]expr, len(f.Arguments))
	s := side{below: b.g.Const(0)}
	var below expr
	for k, argument := range f.Arguments {
		if fromRho && k == 1 {
			args[k], below = scaleOf(b.argument(family.Argument{}))
		} else {
			args[k] = b.argument(argument)
		}
	}
	if s.Law = f.Law(args); fromRho && s.Scale == args[1] {
		s.below = below
	} else {
		// A negative scale must not cancel against another.
		s.Scale = s.Scale.Max(b.g.Const(0))
	}
	return s
}

func (b *builder) argument(a family.Argument) expr {
	if b.Arrays>>(len(b.params)+len(b.arrays))&1 == 0 {
		return b.param(a, 1)
	}
	b.arrays = append(b.arrays, b.g.Input(b.axes, 1))
	return b.arrays[len(b.arrays)-1]
}

func (b *builder) param(a family.Argument, width int) expr {
	input := b.g.Input(formula.Fixed, width)
	b.params = append(b.params, formula.Param{Input: input, Name: a.Name, Domain: a.Domain})
	return input
}
