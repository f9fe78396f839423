// Package fit chooses the parameters of a Gaussian process from raw data.
//
// [New] completes a model with whatever its author left unsaid, and
// [Fit.Search] maximises the posterior density of its parameters. Every choice is
// made in the data's own scales, so none depends on their units or origins.
//
// Functions raise a fault for bad input, so callers defer fault.Recover.
package fit

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/periodogram"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Model is a GP. Its values are those of the kernel's parameters, then the mean's,
// and then the noise's or the likelihood's.
type Model struct {
	Kernel *algebra.Node
	// Mean is nil if it was left unsaid.
	Mean *algebra.Node
	// Noise is nil if the model has no such parameter. If it was left unsaid, it is
	// zero and not fixed.
	Noise *algebra.Param
	// Likelihood has the parameters of one that takes the place of the noise.
	Likelihood []LikelihoodParam
	// IsSample says that the data are only a sample of those that the likelihood covers.
	IsSample bool
}

// Fit is a completed model, with what is known of its data.
type Fit struct {
	Model

	ctx context.Context
	x   *mat.Dense
	// residual is y less the mean, where that is known. centre and variance are
	// what a constant mean and the kernel have to explain of it.
	residual         []float64
	centre, variance float64
	// order lists the rows so that any number of the first are a fair subset.
	order []int
	// searched is order without the rows that the search leaves out.
	searched []int
	inputs   inputs
	// peaks remembers the periodograms of the columns of x.
	peaks map[int][]periodogram.Peak

	layout
	// given has the user's values, and typical has values from the data alone.
	// Both have those that the fit supplied.
	given, typical []float64
}

// New completes a model for the observations y at x.
func New(ctx context.Context, model Model, x *mat.Dense, y []float64) *Fit {
	f := &Fit{Model: model, ctx: ctx, x: x, peaks: map[int][]periodogram.Peak{}}
	f.measure(y)
	f.inputs = rawInputs(x)
	shuffled := rand.New(rand.NewPCG(0, 0)).Perm(len(y))
	f.inputs.findDetail(x, f.residual, shuffled)
	f.order = subsetOrder(x, f.inputs, shuffled)
	f.searched = f.order
	f.inputs = f.inputs.sampled(x, f.order)

	supplied := f.complete()
	suppliesNoise := supplied[noisePin] || slices.ContainsFunc(model.Likelihood, func(p LikelihoodParam) bool { return p.IsUnsaid && p.NoisePower != 0 })
	if suppliesNoise && !model.IsSample {
		if isCopy := copiedRows(x, y); isCopy != nil {
			f.searched = slices.DeleteFunc(slices.Clone(f.order), func(row int) bool { return isCopy[row] })
		}
	}
	f.layout = layoutOf(f.Model, supplied)
	f.measureGroups()
	f.given = f.start(recipe{keepsGiven: true, noiseShare: typicalNoiseShare})
	f.typical = f.start(recipe{noiseShare: typicalNoiseShare})
	f.supplyPriors()
	return f
}

// measure finds the scale of y about the mean.
func (f *Fit) measure(y []float64) {
	f.residual = slices.Clone(y)
	isTuned := f.Mean == nil
	if f.Mean != nil {
		mean := kernel.Mean(evaluate.Of(f.Mean))
		if isTuned = slices.ContainsFunc(mean.Params(), func(p algebra.Param) bool { return !p.Fixed }); !isTuned {
			floats.Sub(f.residual, fault.Must(mean.Eval(f.ctx, f.x)))
		}
	}
	centre, spread := meanAndSpread(f.residual)
	if f.centre = centre; !isTuned || spread == 0 {
		spread = math.Hypot(spread, centre)
	}
	if f.variance = spread * spread; spread == 0 {
		f.variance = 1
	}
	if !(f.variance > 1e-250 && f.variance < 1e250) {
		fault.Raisef("y must vary about the mean by between 1e-125 and 1e125, got %.3g", spread)
	}
}

// meanAndSpread returns the mean and the standard deviation. Values that differ
// only by rounding have a spread of exactly 0.
func meanAndSpread(values []float64) (mean, spread float64) {
	least, most := floats.Min(values), floats.Max(values)
	width := most - least
	if width <= 0x1p-51*max(math.Abs(least), math.Abs(most)) {
		return values[0], 0
	}
	// Sums of shares of the width neither overflow, nor lose digits far from the origin.
	var first, second float64
	for _, v := range values {
		share := (v - least) / width
		first, second = first+share, second+share*share
	}
	n := float64(len(values))
	return least + width*first/n, width * math.Sqrt(second/n-first*first/(n*n))
}
