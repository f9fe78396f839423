package gp

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// problem is a GP and data as a solver takes them: the mean is subtracted from y,
// and the kernel's white noise has joined the noise.
type problem struct {
	solver.Problem
	gp            GP
	smooth, white solver.Part
}

func (g GP) problem(ctx context.Context, d data) problem {
	p := problem{gp: g}
	p.smooth, p.white = solver.SplitNoise(g.Kernel)
	p.Problem = solver.Problem{Kernel: p.smooth.Kernel, Noise: g.noiseAt(d.x), X: d.x, Residual: d.y}
	if !g.hasZeroMean() {
		mean := g.meanAt(ctx, d.x)
		p.Residual = floats.SubTo(mean, d.y, mean)
	}
	if p.white.IsZero() {
		return p
	}
	noise := solver.Variances(ctx, p.white.Kernel, p.noisePoints())
	for i := range noise {
		if noise[i] += p.Noise.At(i); noise[i] < 0 {
			fault.Raisef("the covariance of %v is %w: its white noise is %v in row %d", g.Kernel, ErrNotPositive, noise[i], i)
		}
	}
	p.Noise = noise
	return p
}

// noisePoints returns a point for each variance of the noise.
func (p problem) noisePoints() *mat.Dense {
	if len(p.Noise) == 1 && p.white.IsStationary() {
		return linalg.RowRange(p.X, 0, 1)
	}
	return p.X
}

func (g GP) hasZeroMean() bool {
	return g.Mean == (kernel.Mean{}) || evaluate.Expression(g.Mean).Tree(true).Root.Kind == algebra.Zero
}

func (g GP) meanAt(ctx context.Context, x *mat.Dense) []float64 {
	if g.hasZeroMean() {
		return make([]float64, linalg.Rows(x))
	}
	mean := fault.Must(g.Mean.Eval(ctx, x))
	fault.Check(solver.CheckFinite("the mean", mean, 1))
	return mean
}

// wanted returns the derivatives that byValues needs.
func (p problem) wanted() solver.Wanted {
	return solver.Wanted{Noise: p.gp.Noise.PerPoint == nil || !p.white.IsZero()}
}

// byValues turns a solver's gradient into that by the GP's Values.
func (p problem) byValues(ctx context.Context, g solver.Gradient) []float64 {
	byKernel := make([]float64, solver.NumValues(p.gp.Kernel))
	p.smooth.AddGradient(byKernel, g.Kernel)
	if g.Noise != nil && !p.white.IsZero() {
		p.white.AddGradient(byKernel, fault.Must(p.white.ElwiseGradient(ctx, p.noisePoints(), nil, g.Noise)))
	}
	byMean := make([]float64, len(valuesOf(p.gp.Mean.Params())))
	if g.Residual != nil && len(byMean) > 0 {
		floats.Sub(byMean, fault.Must(p.gp.Mean.Gradient(ctx, p.X, g.Residual)))
	}
	gradient := slices.Concat(byKernel, byMean, p.gp.noiseGradient(p.X, g.Noise))
	if p.SumBlocks != nil {
		if len(g.OfBlocks) != len(gradient) {
			fault.Raisef("the sum over blocks must have %d derivatives, got %d", len(gradient), len(g.OfBlocks))
		}
		floats.Add(gradient, g.OfBlocks)
	}
	return gradient
}
