package fit

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/family"
)

// The priors of supplied parameters. A positive one is log-normal, with its mode at
// its typical value and this standard deviation of its logarithm. The mean is
// normal, with this many standard deviations of y.
const (
	lengthPriorWidth    = 1.5
	amplitudePriorWidth = 2.5
	noisePriorWidth     = 2.5
	meanPriorWidth      = 10

	// typicalNoiseShare is the share of the variance of y at the mode of the noise's prior.
	typicalNoiseShare = 0.1
)

// endless is the length of a constant column. The data say nothing about such a
// column, and only ignoring it is independent of its units.
const endless = 1e30

// completion adds what a kernel lacks.
type completion struct {
	*Fit
	// supplied has the pins of the added parameters.
	supplied map[uint64]bool
	// hasConstant says that the fit supplies a constant mean.
	hasConstant bool
}

// surroundings are what the parts around a part of a kernel provide.
type surroundings struct {
	inputs                          inputs
	isScaled, isStretched, isPlaced bool
	// isBare says that the amplitude above is a supplied one.
	isBare bool
}

// complete gives the model an amplitude for each term, lengths for each stationary
// part, a mean and noise. Their values come later. It returns their pins.
func (f *Fit) complete() map[uint64]bool {
	c := completion{f, map[uint64]bool{}, f.Mean == nil}
	// Evaluating the kernel reports any misfit between it and the columns.
	f.varianceOf(f.Kernel, f.inputs)
	if f.Noise != nil {
		noise := *f.Noise
		if isUnsaid := noise.Values[0] == 0 && !noise.Fixed; isUnsaid && hasNoise(f.Kernel) {
			noise.Fixed = true
		} else if isUnsaid {
			noise.Values, c.supplied[noisePin] = []float64{1}, true
		}
		f.Noise = &noise
	}
	f.Kernel = c.part(f.Kernel, surroundings{inputs: f.inputs})
	if c.hasConstant {
		f.Mean = algebra.Constant(true, c.parameter(1))
	}
	return c.supplied
}

// parameter returns a new argument of some width.
func (c completion) parameter(width int) algebra.Arg {
	arg := algebra.Reals(slices.Repeat([]float64{1}, width)...)
	arg.Pin = algebra.NewPin(false, math.Inf(-1), math.Inf(1), nil)
	c.supplied[arg.Pin.ID] = true
	return arg
}

// part returns n, completed.
func (c completion) part(n *algebra.Node, around surroundings) *algebra.Node {
	switch {
	case n.IsConditioned():
		return n
	case !around.isScaled && !hasTerms(n) && !hasAmplitude(n):
		around.isScaled, around.isBare = true, true
		return algebra.New(algebra.Scaled, false, []*algebra.Node{c.part(n, around)}, c.parameter(1))
	case n.Kind.Kids == 0:
		return c.leaf(n, around)
	case n.Kind == algebra.Sum || n.Kind == algebra.Product:
		return c.chain(n, around)
	}
	around.isScaled = around.isScaled || len(amplitudeArgs(n)) > 0
	around.isStretched = around.isStretched || n.Kind == algebra.Stretched
	around.isPlaced = around.isPlaced || n.Kind == algebra.Shifted
	if len(n.Args) > 0 {
		around.inputs = around.inputs.below(c.ctx, n, &n.Args[0])
	}
	kids := slices.Clone(n.Kids())
	for k, kid := range kids {
		kids[k] = c.part(kid, around)
	}
	if slices.Equal(kids, n.Kids()) {
		return n
	}
	return algebra.New(n.Kind, false, kids, n.Args...)
}

// chain completes a sum or a product. In a product one factor carries the
// amplitude, and equal factors, as in a power, stay equal.
func (c completion) chain(n *algebra.Node, around surroundings) *algebra.Node {
	operands := n.Operands(n.Kind)
	carrier := -1
	if n.Kind == algebra.Product && !around.isScaled && !hasAmplitude(n) {
		carrier = slices.IndexFunc(operands, hasTerms)
	}
	completed, done := make([]*algebra.Node, len(operands)), map[*algebra.Node]*algebra.Node{}
	for k, operand := range operands {
		if n.Kind == algebra.Sum || k == carrier {
			completed[k] = c.part(operand, around)
			continue
		}
		if done[operand] == nil {
			scaled := around
			scaled.isScaled, scaled.isBare = true, around.isBare || carrier >= 0
			done[operand] = c.part(operand, scaled)
		}
		completed[k] = done[operand]
	}
	if slices.Equal(completed, operands) {
		return n
	}
	joined := completed[0]
	for _, operand := range completed[1:] {
		joined = algebra.New(n.Kind, false, []*algebra.Node{joined, operand})
	}
	return joined
}

// leaf gives a stationary kernel its lengths, and standardises the inputs of a bare
// inner product, which would otherwise depend on their units.
func (c completion) leaf(n *algebra.Node, around surroundings) *algebra.Node {
	wrap := func(kind *algebra.Kind, arg algebra.Arg) { n = algebra.New(kind, false, []*algebra.Node{n}, arg) }
	in := around.inputs
	switch {
	case around.isStretched:
	case needsLength(n) && (in.isCircular || in.isSpherical):
		wrap(algebra.Stretched, c.parameter(1))
	case needsLength(n):
		wrap(algebra.Stretched, c.parameter(len(in.columns)))
	case n.Kind.InnerProduct && around.isBare && in.columns[0].source >= 0:
		// Moving the origin leaves the model's lines the same only if it has an intercept.
		isCentred := c.hasConstant && !around.isPlaced
		var centres, spreads []float64
		for _, column := range in.columns {
			spread := column.spread
			if !isCentred {
				spread = math.Hypot(spread, column.mean)
			}
			if spread == 0 {
				spread = endless
			}
			centres, spreads = append(centres, column.mean), append(spreads, spread)
		}
		if wrap(algebra.Stretched, fixed(spreads)); isCentred {
			wrap(algebra.Shifted, fixed(centres))
		}
	}
	return n
}

func fixed(values []float64) algebra.Arg {
	arg := algebra.Reals(values...)
	arg.Pin = algebra.NewPin(true, math.Inf(-1), math.Inf(1), nil)
	return arg
}

// supplyPriors sets the model to its given values, with priors around those that were supplied.
func (f *Fit) supplyPriors() {
	for i := range f.params {
		p := &f.params[i]
		p.Values = slices.Clone(f.given[p.offset:][:len(p.Values)])
		switch {
		case !p.isSupplied:
		case p.isOfMean:
			p.Prior = &algebra.Prior{Family: family.Normal, Args: [][]float64{p.Values, {meanPriorWidth * math.Sqrt(f.variance)}}}
		case p.role == algebra.Length:
			p.Prior = lognormal(p.Values, lengthPriorWidth)
		case p.isNoise:
			p.Prior = lognormal(p.Values, noisePriorWidth/p.power())
		default:
			p.Prior = lognormal(p.Values, amplitudePriorWidth)
		}
	}
	params := make([]algebra.Param, len(f.params))
	for i, p := range f.params {
		params[i] = p.Param
	}
	f.Kernel = algebra.WithParams(f.Kernel, params[:f.inKernel])
	f.Mean = algebra.WithParams(f.Mean, params[f.inKernel:][:f.inMean])
	for k := range f.Likelihood {
		f.Likelihood[k].Param = params[len(params)-len(f.Likelihood)+k]
	}
	if f.Noise != nil {
		f.Noise = &params[len(params)-1]
	}
}

// lognormal returns the prior with the given modes, whose logarithms have a standard deviation of width.
func lognormal(modes []float64, width float64) *algebra.Prior {
	medians := make([]float64, len(modes))
	for k, mode := range modes {
		medians[k] = mode * math.Exp(width*width)
	}
	return &algebra.Prior{Family: family.Lognormal, Args: [][]float64{{width}, {0}, medians}}
}
