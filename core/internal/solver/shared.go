package solver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/kernel"
)

// ErrNotFinite marks a NaN or an infinity.
var ErrNotFinite = errors.New("must be finite")

// IsNotFinite reports whether value is a NaN or an infinity.
func IsNotFinite(value float64) bool { return !(math.Abs(value) <= math.MaxFloat64) }

// CheckFinite names the first row, of the given width, that is not finite.
func CheckFinite(name string, values []float64, width int) error {
	// A sum is far quicker than a search, and is finite only if they all are.
	if !IsNotFinite(ops.Sum(values)) {
		return nil
	}
	if i := slices.IndexFunc(values, IsNotFinite); i >= 0 {
		return fmt.Errorf("%s %w, got %v in row %d", name, ErrNotFinite, values[i], i/width)
	}
	return nil
}

// Floored raises variances to 1e-12 times the median. In a regression, rounding in a
// row with less noise than that would drown the others.
func (n Noise) Floored() Noise {
	const least = 1e-12
	if slices.Min(n) >= least*slices.Max(n) {
		return n
	}
	floored, median := slices.Clone(n), slices.Sorted(slices.Values(n))[len(n)/2]
	for i, variance := range n {
		floored[i] = max(variance, least*median)
	}
	return floored
}

// Variances returns k(xᵢ, xᵢ) for each row of x.
func Variances(ctx context.Context, k kernel.Kernel, x *mat.Dense) []float64 {
	variances := fault.Must(k.Elwise(ctx, x, nil))
	fault.Check(CheckFinite("the kernel's variance", variances, 1))
	return variances
}

// LogNormal is the log density of an n-variate normal distribution, at a point
// whose squared Mahalanobis distance is given.
func LogNormal(n, squaredDistance, logDet float64) float64 {
	value := -(squaredDistance + logDet + n*math.Log(2*math.Pi)) / 2
	if IsNotFinite(value) {
		fault.Raisef("the log marginal likelihood %w, got %v: y is too large for the variance of the kernel and the noise", ErrNotFinite, value)
	}
	return value
}

// CheckCovariance raises err, unless it is nil, as a failure to factorise a matrix of k.
func CheckCovariance(k kernel.Kernel, err error) {
	if err != nil {
		fault.Raisef("the covariance of %v cannot be factorised: %w", k, err)
	}
}

// CheckTrend refuses terms of finite rank that are so large at the points x that rounding and
// jitter would hide the rest of the kernel, and the noise. how names the method that cannot keep them apart.
func CheckTrend(ctx context.Context, k kernel.Kernel, x *mat.Dense, noise float64, how string) {
	const mostRatio = 1e9
	terms, rest := SplitLowRank(ctx, k, x)
	if len(terms) == 0 {
		return
	}
	mean := func(k kernel.Kernel) float64 { return floats.Sum(Variances(ctx, k, x)) / float64(linalg.Rows(x)) }
	if ratio := mean(k) / (mean(rest.Kernel) + noise); ratio > mostRatio {
		fault.Raisef("to rounding, the covariance of %v is %w: its terms of finite rank have %.2g times the variance of the rest. "+
			"%s, centre and scale their inputs, as Linear().shift(c) does", k, linalg.ErrNotPositive, ratio, how)
	}
}

// JitterSlope returns the derivative of a jitter by each diagonal entry of the
// covariance of the observations, to whose sum it is proportional.
func (p Problem) JitterSlope(ctx context.Context, jitter float64) float64 {
	if jitter == 0 {
		return 0
	}
	total := 0.0
	for i, variance := range Variances(ctx, p.Kernel, p.X) {
		total += variance + p.Noise.At(i)
	}
	return jitter / total
}

// ExactGradient returns the gradient of an exact likelihood, given the weights
// w = K⁻¹·Residual, the matrix K⁻¹ − w·wᵀ, and its diagonal. It overwrites the vectors.
func (p Problem) ExactGradient(ctx context.Context, wanted Wanted, weights []float64, cotangent mat.Matrix, diagonal []float64) Gradient {
	ofKernel := wanted.Pairwise(ctx, p.Kernel, p.X, nil, cotangent)
	g := Gradient{Kernel: ofKernel.Params, X: AddScaled(nil, -0.5, ofKernel.X), Noise: diagonal, Residual: weights}
	if len(p.Noise) == 1 {
		g.Noise = []float64{floats.Sum(diagonal)}
	}
	floats.Scale(-0.5, g.Kernel)
	floats.Scale(-0.5, g.Noise)
	floats.Scale(-1, g.Residual)
	return g
}

// LeaveOneOut implements that of an exact [Posterior], given the diagonal of K⁻¹,
// which it overwrites (Rasmussen and Williams 2006, equation 5.12).
func (s State) LeaveOneOut(precisions []float64) (errors, variances []float64) {
	errors = floats.DivTo(make([]float64, len(precisions)), s.Weights, precisions)
	for i, precision := range precisions {
		precisions[i] = 1 / precision
	}
	return errors, precisions
}

// Factor returns the named array of the state, after checking that it is a Cholesky
// factor of size n. Its last rows may be in another array, whose name ends in "_appended".
func (s State) Factor(name string, n int) linalg.Cholesky {
	factor := linalg.Cholesky{Appended: s.Arrays[name+"_appended"]}
	shared := n
	if factor.Appended != nil {
		shared -= linalg.Rows(s.Array(name+"_appended", linalg.Rows(factor.Appended), n))
	}
	factor.L = s.Array(name, shared, shared)
	for i := range n {
		if pivot := factor.Row(i)[i]; !(pivot > 0) {
			fault.Raisef("a posterior's %s must have a positive diagonal, got %v in row %d", name, pivot, i)
		}
	}
	return factor
}

// Array returns the named array of the state, after checking its shape.
func (s State) Array(name string, rows, cols int) *mat.Dense {
	array := s.Arrays[name]
	if array == nil {
		fault.Raisef("a posterior's state must have the array %q, got none", name)
	}
	if r, c := array.Dims(); r != rows || c != cols {
		fault.Raisef("a posterior's %s must be %d × %d, got %d × %d", name, rows, cols, r, c)
	}
	return array
}

// Reserve refuses the job that what names, if it holds more floats than fit in 80% of memory.
func Reserve(floats float64, what, advice string) {
	const usableShare = 0.8
	if need, have := 8*floats, usableShare*memory.Available(8*floats); need > have {
		fault.Raisef("%s is %w: it needs %.1f GB, and %.1f GB can be had. %s", what, fault.ErrMemory, need/1e9, have/1e9, advice)
	}
}

// FewColumns is the most in which points have near neighbours, as Vecchia's approximation needs.
const FewColumns = 5

// BlockRows returns how many rows of a width to handle at once: a few MB, but
// enough for matrix products to run at speed.
func BlockRows(width int) int { return min(max(1<<19/max(width, 1), 64), 8192) }

// NewRandom returns the generator that a seed stands for.
func NewRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, math.MaxUint32)) }
