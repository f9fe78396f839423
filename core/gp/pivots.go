package gp

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/sampleuv"

	"github.com/mercer-ml/mercer/core/internal/dense"
)

// Each round draws candidates in proportion to their unexplained variance, and
// picks greedily among them. So nearly all the work is matrix products.
const candidatesPerRound, pivotsPerRound = 256, 64

// pivoted is a partial Cholesky factorisation of k(x, x) + nugget·I.
type pivoted struct {
	g GP
	x *mat.Dense
	// factor has a row for each point, and a column in use for each pivot.
	factor      *mat.Dense
	pivots      []int
	unexplained []float64
	// scale is the mean prior variance.
	scale  float64
	random *rand.Rand
}

// newPivoted makes room for rank pivots. The nugget is a fraction of the scale.
func newPivoted(ctx context.Context, g GP, x *mat.Dense, rank int, nugget float64, random *rand.Rand) (*pivoted, error) {
	variances, err := g.varianceAt(ctx, x)
	if err != nil {
		return nil, err
	}
	p := &pivoted{g: g, x: x, unexplained: variances, scale: floats.Sum(variances) / float64(len(variances)), random: random}
	floats.AddConst(nugget*p.scale, variances)
	p.factor, err = allocate(ctx, count(x), rank)
	return p, err
}

func (p *pivoted) columns(first, last int) *mat.Dense {
	return p.factor.Slice(0, count(p.x), first, last).(*mat.Dense)
}

// grow adds pivots, and reports whether it had room and variance left to do so.
func (p *pivoted) grow(ctx context.Context) (bool, error) {
	rank, negligible := len(p.pivots), 1e-12*p.scale
	room := min(pivotsPerRound, p.factor.RawMatrix().Cols-rank)
	candidates := p.draw(negligible)
	if room == 0 || len(candidates) == 0 {
		return false, nil
	}
	c := len(candidates)
	block := mat.NewDense(c, c, nil)
	if err := p.unexplainedCovariance(ctx, block, pick(p.x, candidates), pick(p.factor, candidates), candidates); err != nil {
		return false, err
	}
	for i, candidate := range candidates {
		block.Set(i, i, p.unexplained[candidate])
	}
	order, symmetric := make([]int, c), blas64.Symmetric{Uplo: blas.Lower, N: c, Stride: c, Data: block.RawMatrix().Data}
	_, found, _ := lapack64.Pstrf(symmetric, order, negligible, make([]float64, 2*c))
	if found = min(found, room); found == 0 {
		return false, nil
	}
	chosen := make([]int, found)
	for i := range chosen {
		chosen[i] = candidates[order[i]]
	}

	added := p.columns(rank, rank+found)
	if err := p.unexplainedCovariance(ctx, added, p.x, p.factor, chosen); err != nil {
		return false, err
	}
	if err := (dense.Cholesky{L: block.Slice(0, found, 0, found).(*mat.Dense)}).WhitenRows(ctx, added); err != nil {
		return false, err
	}
	for i, pivot := range chosen {
		// Only the block knows a point's covariance with itself.
		row := added.RawRowView(pivot)
		clear(row[copy(row, block.RawRowView(i)[:i+1]):])
	}
	for i := range p.unexplained {
		row := added.RawRowView(i)
		p.unexplained[i] = max(0, p.unexplained[i]-ops.Dot(row, row))
	}
	for _, pivot := range chosen {
		p.unexplained[pivot] = 0
	}
	p.pivots = append(p.pivots, chosen...)
	return true, nil
}

// unexplainedCovariance sets dst to what the pivots leave of the covariance
// between points, which have the given rows of the factor, and some rows of x.
func (p *pivoted) unexplainedCovariance(ctx context.Context, dst, points, factor *mat.Dense, rows []int) error {
	if err := cross(p.g.Kernel).pairwiseTo(ctx, dst, points, pick(p.x, rows)); err != nil || len(p.pivots) == 0 {
		return err
	}
	rank := len(p.pivots)
	return dense.MulAdd(ctx, dst, -1, factor.Slice(0, count(factor), 0, rank).(*mat.Dense), blas.Trans, pick(p.columns(0, rank), rows), 1)
}

// draw samples candidates without replacement, by a race of exponential clocks.
func (p *pivoted) draw(negligible float64) (rows []int) {
	clocks := make([]float64, len(p.unexplained))
	for i, variance := range p.unexplained {
		if variance > negligible {
			rows, clocks[i] = append(rows, i), p.random.ExpFloat64()/variance
		}
	}
	slices.SortFunc(rows, func(i, j int) int { return cmp.Compare(clocks[i], clocks[j]) })
	return rows[:min(len(rows), candidatesPerRound)]
}

// ChooseInducing picks m rows of x that explain the most prior variance, from a
// random sample of them. If x has no more than m rows, it picks them all.
func (g GP) ChooseInducing(ctx context.Context, x mat.Matrix, m int, seed uint64) (*mat.Dense, error) {
	if m < 1 {
		return nil, fmt.Errorf("the number of inducing points must be positive, got %d", m)
	}
	points, err := pointsOf("x", x)
	if err != nil {
		return nil, err
	}
	if count(points) <= m {
		return mat.DenseCopyOf(points), nil
	}
	if err := reserveInducing(m); err != nil {
		return nil, err
	}
	random, rows := newRandom(seed), make([]int, min(count(points), max(10*m, 2000)))
	sampleuv.WithoutReplacement(rows, count(points), random)
	points = pick(points, rows)
	// The nugget keeps the choice going where a smooth kernel has run out of rank.
	p, err := newPivoted(ctx, g, points, m, 1e-6, random)
	for growing := true; growing && err == nil; {
		growing, err = p.grow(ctx)
	}
	if err != nil {
		return nil, err
	}
	if len(p.pivots) == 0 {
		return nil, g.notACovariance(fmt.Errorf("it is %w, with a mean variance of %v", ErrNotPositive, p.scale))
	}
	return pick(points, p.pivots), nil
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, math.MaxUint32)) }
