package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Functions are draws of the latent function that can be evaluated anywhere: the
// sum of Mean and the Terms. They are safe for concurrent use.
type Functions struct {
	Mean kernel.Mean
	// The first term is a draw from the prior, and the second corrects it at the data.
	Terms [2]Expansion
}

// Expansion is x ↦ Kernel(x, Points)·Weights, with a column of weights for each draw.
type Expansion struct {
	Kernel          kernel.Kernel
	Points, Weights *mat.Dense
}

// SampleFunctions returns draws by pathwise conditioning (Wilson et al. 2020), less any
// white noise of the kernel. Their covariance has a relative error of a few times
// 1/√features. Each part of the kernel must have a spectral density, or be Linear.
func (p *Posterior) SampleFunctions(ctx context.Context, draws, features int, seed uint64) (_ *Functions, err error) {
	defer fault.Recover(&err)
	o := p.open()
	if draws < 1 || features < 1 {
		fault.Raisef("the numbers of draws and of features must be positive, got %d and %d", draws, features)
	}
	n, width := p.Points.Dims()
	basis := algebra.New(algebra.RandomFeatures, false, []*algebra.Node{rootOf(o.smooth)})
	floatsNeeded := float64(draws)*(float64(features)+3*float64(n)) + float64(features)*float64(len(algebra.Nodes(basis))*(width+2))
	solver.Reserve(floatsNeeded, fmt.Sprintf("drawing %d functions of %d features", draws, features), "Use fewer")
	random := solver.NewRandom(seed)
	rows := algebra.DrawFeatures(basis, width, features, random)
	if form := p.form(ctx, o); form.Direct && !form.ForSpeed {
		fault.Raisef("functions cannot be drawn from this posterior, since its solver predicts without a formula: " +
			"use an exact method or inducing points, and centre and scale the inputs of Linear")
	}

	prior := Expansion{kernel.Kernel(evaluate.Of(basis)), rows, solver.Normals(random, features, draws)}
	prior.Weights.Scale(1/math.Sqrt(float64(features)), prior.Weights)
	atPoints := mat.DenseCopyOf(fault.Must(prior.Kernel.MatVec(ctx, p.Points, prior.Points, prior.Weights)).T())
	if own, ok := o.Posterior.(solver.DrawCorrector); ok {
		own.CorrectDraws(ctx, atPoints, random)
	} else {
		noise := p.problem(ctx).Noise
		for i := range draws {
			for j, row := 0, atPoints.RawRowView(i); j < n; j++ {
				row[j] += math.Sqrt(noise.At(j)+p.Jitter) * random.NormFloat64()
			}
			floats.Scale(-1, atPoints.RawRowView(i))
		}
		o.SolveRows(ctx, atPoints)
	}
	for i := range draws {
		floats.Add(atPoints.RawRowView(i), p.Weights)
	}
	return &Functions{p.Prior.Mean, [2]Expansion{prior, {o.smooth, p.Points, mat.DenseCopyOf(atPoints.T())}}}, nil
}

// Eval returns the functions at the rows of x, one in each column.
func (f *Functions) Eval(ctx context.Context, x mat.Matrix) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	points := fault.Must(pointsLike("x", x, f.Terms[1].Points))
	var values *mat.Dense
	for _, term := range f.Terms {
		values = solver.AddScaled(values, 1, fault.Must(term.Kernel.MatVec(ctx, points, term.Points, term.Weights)))
	}
	for i, mean := range (GP{Mean: f.Mean}).meanAt(ctx, points) {
		floats.AddConst(mean, values.RawRowView(i))
	}
	return values, nil
}

// Diff returns the derivatives of the functions by a column of x. If the kernel is too
// rough for those to exist, their Eval is an error.
func (f *Functions) Diff(column int) *Functions {
	slopes := &Functions{f.Mean.Diff(column), f.Terms}
	for i, term := range f.Terms {
		slopes.Terms[i].Kernel = kernel.Kernel(evaluate.Build(func() *algebra.Node {
			return algebra.Derivative.Of(rootOf(term.Kernel), algebra.Int(column), algebra.Arg{})
		}))
	}
	return slopes
}
