// Package pivoted is the partial Cholesky factorisation of a kernel matrix, with
// random pivots. It preconditions conjugate gradients, and chooses inducing points.
package pivoted

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/simd"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Each round draws candidates in proportion to their unexplained variance, and
// picks up to PerRound pivots greedily among them. So nearly all the work is
// matrix products.
const candidatesPerRound, PerRound = 256, 64

var ops = simd.For[float64]()

// Cholesky approximates k(x, x) + nugget·I by F·Fᵀ, with a column of F for each pivot.
type Cholesky struct {
	// Pivots are rows of x, and Unexplained is the variance that they leave at each row.
	Pivots      []int
	Unexplained []float64
	// Scale is the mean prior variance.
	Scale float64

	k kernel.Kernel
	// factor is F, with room for more columns.
	x, factor *mat.Dense
	random    *rand.Rand
}

// New makes room for rank pivots. The nugget is a fraction of the Scale.
func New(ctx context.Context, k kernel.Kernel, x *mat.Dense, rank int, nugget float64, random *rand.Rand) *Cholesky {
	variances := solver.Variances(ctx, k, x)
	scale := floats.Sum(variances) / float64(len(variances))
	floats.AddConst(nugget*scale, variances)
	return &Cholesky{Unexplained: variances, Scale: scale, k: k, x: x, factor: linalg.Allocate(ctx, len(variances), rank), random: random}
}

// Factor returns F. There must be a pivot.
func (c *Cholesky) Factor() *mat.Dense { return linalg.ColRange(c.factor, 0, len(c.Pivots)) }

// Grow adds a round of pivots, and reports whether it had room and variance left to do so.
func (c *Cholesky) Grow(ctx context.Context) bool {
	rank, negligible := len(c.Pivots), 1e-12*c.Scale
	room := min(PerRound, linalg.Cols(c.factor)-rank)
	candidates := c.draw(negligible)
	if room == 0 || len(candidates) == 0 {
		return false
	}
	n := len(candidates)
	block := mat.NewDense(n, n, nil)
	c.unexplainedCovariance(ctx, block, linalg.PickRows(c.x, candidates), linalg.PickRows(c.factor, candidates), candidates)
	for i, candidate := range candidates {
		block.Set(i, i, c.Unexplained[candidate])
	}
	order, symmetric := make([]int, n), blas64.Symmetric{Uplo: blas.Lower, N: n, Stride: n, Data: block.RawMatrix().Data}
	_, found, _ := lapack64.Pstrf(symmetric, order, negligible, make([]float64, 2*n))
	if found = min(found, room); found == 0 {
		return false
	}
	chosen := make([]int, found)
	for i := range chosen {
		chosen[i] = candidates[order[i]]
	}

	added := linalg.ColRange(c.factor, rank, rank+found)
	c.unexplainedCovariance(ctx, added, c.x, c.factor, chosen)
	linalg.Cholesky{L: block.Slice(0, found, 0, found).(*mat.Dense)}.WhitenRows(ctx, added)
	for i, pivot := range chosen {
		// Only the block has the nugget in a point's covariance with itself.
		row := added.RawRowView(pivot)
		clear(row[copy(row, block.RawRowView(i)[:i+1]):])
	}
	for i := range c.Unexplained {
		row := added.RawRowView(i)
		c.Unexplained[i] = max(0, c.Unexplained[i]-ops.Dot(row, row))
	}
	for _, pivot := range chosen {
		c.Unexplained[pivot] = 0
	}
	c.Pivots = append(c.Pivots, chosen...)
	return true
}

// unexplainedCovariance sets dst to what the pivots leave of the covariance
// between points, which have the given rows of the factor, and some rows of x.
func (c *Cholesky) unexplainedCovariance(ctx context.Context, dst, points, factor *mat.Dense, rows []int) {
	fault.Check(c.k.PairwiseTo(ctx, dst, points, linalg.PickRows(c.x, rows)))
	if rank := len(c.Pivots); rank > 0 {
		linalg.MulAdd(ctx, dst, -1, linalg.ColRange(factor, 0, rank), blas.Trans, linalg.PickRows(c.Factor(), rows), 1)
	}
}

// draw samples candidates without replacement, by a race of exponential clocks.
func (c *Cholesky) draw(negligible float64) (rows []int) {
	clocks := make([]float64, len(c.Unexplained))
	for i, variance := range c.Unexplained {
		if variance > negligible {
			rows, clocks[i] = append(rows, i), c.random.ExpFloat64()/variance
		}
	}
	slices.SortFunc(rows, func(i, j int) int { return cmp.Compare(clocks[i], clocks[j]) })
	return rows[:min(len(rows), candidatesPerRound)]
}
