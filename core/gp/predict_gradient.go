package gp

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// PredictGradient returns the gradients of the mean and of the variance of the latent
// function, with a row for each point of x.
func (p *Posterior) PredictGradient(ctx context.Context, x mat.Matrix) (ofMean, ofVariance *mat.Dense, err error) {
	return p.Whole().PredictGradient(ctx, x)
}

// PredictGradient is that of [Posterior], for the component.
func (c Component) PredictGradient(ctx context.Context, x mat.Matrix) (ofMean, ofVariance *mat.Dense, err error) {
	defer fault.Recover(&err)
	f, points := c.closedForm(ctx), fault.Must(pointsLike("x", x, c.of.Points))
	ones := slices.Repeat([]float64{1}, linalg.Rows(points))
	return f.vjp(ctx, points, ones, nil), f.vjp(ctx, points, nil, mat.NewDense(len(ones), 1, ones)), nil
}

// PredictVJP returns the derivative by x of Σ byMean∘mean + Σ byCovariance∘covariance, for
// the results of PredictBatches. byCovariance gives the size of a batch. Either may be nil.
func (c Component) PredictVJP(ctx context.Context, x mat.Matrix, byMean []float64, byCovariance *mat.Dense) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	f, points := c.closedForm(ctx), fault.Must(pointsLike("x", x, c.of.Points))
	n := linalg.Rows(points)
	if byMean != nil && len(byMean) != n || byCovariance != nil && linalg.Rows(byCovariance) != n {
		fault.Raisef("cotangents must have a row for each of the %d points of x", n)
	}
	if byCovariance != nil {
		checkBatches(n, linalg.Cols(byCovariance))
	}
	return f.vjp(ctx, points, byMean, byCovariance), nil
}

// closedForm is a posterior with the mean m(x) + k(x, z)·w, and the covariance
// k(x, y) − k(x, z)·A·k(z, y) plus white noise. Without z, m and k are the posterior's own.
type closedForm struct {
	m        kernel.Mean
	k, white kernel.Kernel
	z        *mat.Dense
	w        []float64
	// solveRows multiplies by A.
	solveRows func(context.Context, *mat.Dense)
}

func (c Component) closedForm(ctx context.Context) closedForm {
	o := c.of.open()
	if c.of.form(ctx, o).Direct {
		if c.term != nil {
			fault.Raisef("a component of this posterior has no gradient, since its solver predicts without a formula")
		}
		return closedForm{m: c.of.Mean(), k: c.of.Kernel()}
	}
	m, k, white := c.parts(o)
	return closedForm{m, k, white, c.of.Points, c.of.Weights, o.SolveRows}
}

// vjp works through whole batches, a few MB at a time.
func (f closedForm) vjp(ctx context.Context, x *mat.Dense, byMean []float64, byCovariance *mat.Dense) *mat.Dense {
	n, size := linalg.Rows(x), 1
	if byCovariance != nil {
		size = linalg.Cols(byCovariance)
	}
	gradient, step := mat.NewDense(n, linalg.Cols(x), nil), size*max(1, min(solver.BlockRows(len(f.w)), 1+(1<<22)/(1+len(f.w)))/size)
	for first := 0; first < n; first += step {
		last := min(first+step, n)
		block, total := linalg.RowRange(x, first, last), linalg.RowRange(gradient, first, last)
		var byCross *mat.Dense
		if byCovariance != nil {
			byCross = f.covarianceVJP(ctx, block, linalg.RowRange(byCovariance, first, last), total)
		} else if f.z != nil {
			byCross = mat.NewDense(last-first, len(f.w), nil)
		}
		if byMean != nil {
			solver.AddScaled(total, 1, meanVJP(ctx, f.m, block, byMean[first:last]))
		}
		if f.z == nil {
			continue
		}
		for i := first; i < last && byMean != nil; i++ {
			floats.AddScaled(byCross.RawRowView(i-first), byMean[i], f.w)
		}
		solver.AddScaled(total, 1, fault.Must(f.k.InputGradient(ctx, block, f.z, byCross)).X)
	}
	return gradient
}

// covarianceVJP adds the derivative through k(x, x) to total, and returns that by k(x, z).
func (f closedForm) covarianceVJP(ctx context.Context, x, cotangent, total *mat.Dense) (byCross *mat.Dense) {
	n, size := cotangent.Dims()
	diagonal := make([]float64, n)
	for i := range diagonal {
		diagonal[i] = cotangent.At(i, i%size)
	}
	solver.AddScaled(total, 1, varianceVJP(ctx, f.white, x, diagonal))
	if size == 1 {
		solver.AddScaled(total, 1, varianceVJP(ctx, f.k, x, diagonal))
	}
	for first := 0; first < n && size > 1; first += size {
		batch := fault.Must(f.k.InputGradient(ctx, linalg.RowRange(x, first, first+size), nil, linalg.RowRange(cotangent, first, first+size)))
		solver.AddScaled(linalg.RowRange(total, first, first+size), 1, batch.X)
	}
	if f.z == nil {
		return nil
	}
	solved, byCross := mat.NewDense(n, len(f.w), nil), mat.NewDense(n, len(f.w), nil)
	fault.Check(f.k.PairwiseTo(ctx, solved, x, f.z))
	f.solveRows(ctx, solved)
	for i := range n {
		first := i - i%size
		for j := range size {
			floats.AddScaled(byCross.RawRowView(i), -cotangent.At(i, j)-cotangent.At(first+j, i-first), solved.RawRowView(first+j))
		}
	}
	return byCross
}
