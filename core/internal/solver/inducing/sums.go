package inducing

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/simd"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

var ops = simd.For[float64]()

// statistics is a flat list of sums over points. Those of blocks of data add up.
type statistics []float64

// The first statistics are sums of 1, log λᵢ, rᵢ²/λᵢ and (k(xᵢ, xᵢ) − |vᵢ|²)/λᵢ.
const (
	sumPoints = iota
	sumLogNoise
	sumSquares
	sumUnexplained
	scalarSums
)

func statisticsSize(m int) int { return scalarSums + m + m*m }

// projection is Σ vᵢrᵢ/λᵢ.
func (s statistics) projection(m int) *mat.Dense { return linalg.AsRow(s[scalarSums:][:m]) }

// gram is Σ vᵢvᵢᵀ/λᵢ.
func (s statistics) gram(m int) *mat.Dense { return mat.NewDense(m, m, s[scalarSums+m:]) }

// Statistics returns what a block of data adds to the sufficient statistics.
func Statistics(ctx context.Context, p solver.Problem, z *mat.Dense) []float64 {
	return block{p, z, factorize(ctx, p.Kernel, z)}.statistics(ctx)
}

// BlockGradient returns what a block of data adds to the gradient, given the statistics of all the data.
func BlockGradient(ctx context.Context, p solver.Problem, z *mat.Dense, totals []float64, wanted solver.Wanted) solver.Gradient {
	prior := factorize(ctx, p.Kernel, z)
	return block{p, z, prior}.gradient(ctx, summarize(ctx, prior, totals), wanted)
}

// priorFactor is L, with the jitter that it has on k(z, z). That leaves the bound a bound.
type priorFactor struct {
	linalg.Cholesky
	// bare is the factor without jitter, if that exists but does not work.
	bare *mat.Dense
}

// factorize takes a factor to work if the least eigenvalue is above the first of
// linalg.Jitters. Below that, L⁻¹ would magnify rounding errors. The jitter makes up
// the difference, so the bound has no jump for a fit to stumble on.
func factorize(ctx context.Context, k kernel.Kernel, z *mat.Dense) priorFactor {
	m := linalg.Rows(z)
	reserve(m)
	covariance := mat.NewDense(m, m, nil)
	fault.Check(k.PairwiseTo(ctx, covariance, z, nil))
	if floats.Norm(covariance.RawMatrix().Data, math.Inf(1)) == 0 {
		// Then k(z, x) is zero too, and any factor will do.
		return priorFactor{Cholesky: linalg.Cholesky{L: linalg.Identity(m)}}
	}
	bare, err := linalg.Factorize(ctx, mat.DenseCopyOf(covariance))
	if solver.CheckCovariance(k, err); bare.Jitter > 0 {
		return priorFactor{Cholesky: bare}
	}
	// 1/trace(k(z, z)⁻¹) is a little below the least eigenvalue, and is smooth.
	jitter := linalg.Jitters[0]*mat.Trace(covariance)/float64(m) - 1/floats.Sum(bare.InverseDiagonal(ctx))
	if jitter <= 0 {
		return priorFactor{Cholesky: bare}
	}
	linalg.AddToDiagonal(covariance, func(int) float64 { return jitter })
	lifted, err := linalg.Factorize(ctx, covariance)
	solver.CheckCovariance(k, err)
	lifted.Jitter += jitter
	return priorFactor{lifted, bare.L}
}

// throughJitter adds to a derivative by k(z, z) the part that goes through the jitter.
// trace is that of k(z, z).
func (f priorFactor) throughJitter(ctx context.Context, cotangent *mat.Dense, trace float64) {
	if f.Jitter == 0 {
		return
	}
	byJitter, proportional := mat.Trace(cotangent), f.Jitter
	if f.bare != nil {
		inverse := linalg.Cholesky{L: mat.DenseCopyOf(f.bare)}.Invert(ctx)
		least := 1 / mat.Trace(inverse)
		linalg.MulAdd(ctx, cotangent, -byJitter*least*least, inverse, blas.NoTrans, inverse, 1)
		proportional += least
	}
	linalg.AddToDiagonal(cotangent, func(int) float64 { return byJitter * proportional / trace })
}

// block is some of the data, with z and L.
type block struct {
	solver.Problem
	z     *mat.Dense
	prior priorFactor
}

// eachRun calls do for runs of rows that start at first, with their features,
// which it may overwrite.
func (b block) eachRun(ctx context.Context, do func(first int, x, features *mat.Dense)) {
	if slices.Contains(b.Noise, 0) {
		fault.Raisef("noise must be positive at every point when there are inducing points, got 0")
	}
	n, step := linalg.Rows(b.X), solver.BlockRows(linalg.Rows(b.z))
	work := mat.NewDense(min(n, step), linalg.Rows(b.z), nil)
	for first := 0; first < n; first += step {
		x := linalg.RowRange(b.X, first, min(first+step, n))
		features := linalg.RowRange(work, 0, linalg.Rows(x))
		fault.Check(b.Kernel.PairwiseTo(ctx, features, x, b.z))
		b.prior.WhitenRows(ctx, features)
		do(first, x, features)
	}
}

func (b block) statistics(ctx context.Context) statistics {
	m, variances := linalg.Rows(b.z), solver.Variances(ctx, b.Kernel, b.X)
	sums := make(statistics, statisticsSize(m))
	b.eachRun(ctx, func(first int, x, features *mat.Dense) {
		var run [scalarSums]float64
		r := slices.Clone(b.Residual[first:][:linalg.Rows(x)])
		for i := range r {
			noise, v := b.Noise.At(first+i), features.RawRowView(i)
			run[sumPoints]++
			run[sumLogNoise] += math.Log(noise)
			run[sumSquares] += r[i] * r[i] / noise
			run[sumUnexplained] += (variances[first+i] - ops.Dot(v, v)) / noise
			scale := 1 / math.Sqrt(noise)
			ops.Mul(v, v, []float64{scale})
			r[i] *= scale
		}
		floats.Add(sums[:scalarSums], run[:])
		linalg.MulAdd(ctx, sums.projection(m), 1, linalg.AsRow(r), blas.NoTrans, features, 1)
		linalg.AddGram(ctx, sums.gram(m), 1, blas.Trans, features)
	})
	linalg.MirrorLower(sums.gram(m))
	return sums
}

// summary is what follows from the statistics of all the data.
type summary struct {
	statistics
	solver.Likelihood
	// prior and update are the factors of k(z, z) and of B.
	prior  priorFactor
	update linalg.Cholesky
	u      []float64
}

func summarize(ctx context.Context, prior priorFactor, totals statistics) *summary {
	m := linalg.Rows(prior.L)
	if len(totals) != statisticsSize(m) {
		fault.Raisef("%d inducing points have %d statistics, got %d", m, statisticsSize(m), len(totals))
	}
	b := mat.DenseCopyOf(totals.gram(m))
	linalg.AddToDiagonal(b, func(int) float64 { return 1 })
	update, u := fault.Must(linalg.Factorize(ctx, b)), mat.DenseCopyOf(totals.projection(m))
	update.WhitenRows(ctx, u)
	s := &summary{statistics: totals, prior: prior, update: update, u: u.RawRowView(0)}
	squares := totals[sumSquares] - floats.Dot(s.u, s.u) + totals[sumUnexplained]
	s.Value, s.Jitter = solver.LogNormal(totals[sumPoints], squares, totals[sumLogNoise]+update.LogDet()), prior.Jitter
	update.UnwhitenRows(ctx, u)
	return s
}

// explained returns I − B⁻¹.
func (s *summary) explained(ctx context.Context) *mat.Dense {
	inverse := linalg.Cholesky{L: mat.DenseCopyOf(s.update.L)}.Invert(ctx)
	inverse.Scale(-1, inverse)
	linalg.AddToDiagonal(inverse, func(int) float64 { return 1 })
	return inverse
}

// weights returns L⁻ᵀ·u.
func (s *summary) weights(ctx context.Context) []float64 {
	weights := slices.Clone(s.u)
	s.prior.UnwhitenRows(ctx, linalg.AsRow(weights))
	return weights
}

// gradient has the terms of the gradient that are sums over points. With
// αᵢ = (rᵢ − vᵢ·u)/λᵢ, the derivative by vᵢ is αᵢu + (I − B⁻¹)·vᵢ/λᵢ, and that by λᵢ is
// (αᵢ² − 1/λᵢ + σᵢ²/λᵢ²)/2, where σᵢ² is the posterior variance at the point.
func (b block) gradient(ctx context.Context, s *summary, wanted solver.Wanted) (g solver.Gradient) {
	n, m := len(b.Residual), linalg.Rows(b.z)
	weights, explained := s.weights(ctx), s.explained(ctx)
	trace := mat.Trace(explained)
	s.prior.UnwhitenRows(ctx, explained)
	alpha, byVariance := make([]float64, n), make([]float64, n)
	for i := range byVariance {
		byVariance[i] = -0.5 / b.Noise.At(i)
	}
	ofVariances := wanted.Elwise(ctx, b.Kernel, b.X, byVariance)
	g.Kernel, g.X = ofVariances.Params, ofVariances.X
	if wanted.Noise && len(b.Noise) > 1 {
		g.Noise = solver.Variances(ctx, b.Kernel, b.X)
	}
	work := mat.NewDense(min(n, solver.BlockRows(m)), m, nil)
	b.eachRun(ctx, func(first int, x, features *mat.Dense) {
		cotangent := linalg.RowRange(work, 0, linalg.Rows(x))
		linalg.MulAdd(ctx, cotangent, 1, features, blas.NoTrans, explained, 0)
		for i := range linalg.Rows(x) {
			noise, row := b.Noise.At(first+i), cotangent.RawRowView(i)
			misfit := b.Residual[first+i] - ops.Dot(features.RawRowView(i), s.u)
			alpha[first+i] = misfit / noise
			ops.MulAdd(row, weights, []float64{misfit}, row)
			ops.Mul(row, row, []float64{1 / noise})
		}
		ofCross := wanted.Pairwise(ctx, b.Kernel, x, b.z, cotangent)
		if floats.Add(g.Kernel, ofCross.Params); wanted.X {
			solver.AddScaled(linalg.RowRange(g.X, first, first+linalg.Rows(x)), 1, ofCross.X)
			g.Inducing = solver.AddScaled(g.Inducing, 1, ofCross.Y)
		}
		if g.Noise == nil {
			return
		}
		cotangent.Copy(features)
		s.update.WhitenRows(ctx, cotangent)
		for i := range linalg.Rows(x) {
			v, kept, j := features.RawRowView(i), cotangent.RawRowView(i), first+i
			variance := g.Noise[j] - ops.Dot(v, v) + ops.Dot(kept, kept)
			g.Noise[j] = (alpha[j]*alpha[j] + (variance/b.Noise[j]-1)/b.Noise[j]) / 2
		}
	})
	if len(b.Noise) == 1 {
		// With one λ, Σ σᵢ²/λ follows from the statistics. Each block takes its share.
		perPoint := (trace+s.statistics[sumUnexplained])/s.statistics[sumPoints] - 1
		g.Noise = []float64{(floats.Dot(alpha, alpha) + float64(n)*perPoint/b.Noise[0]) / 2}
	}
	floats.Scale(-1, alpha)
	g.Residual = alpha
	return g
}
