package solver

import (
	"context"
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/simd"
	"github.com/mercer-ml/mercer/core/kernel"
)

var ops = simd.For[float64]()

// Blockwise is a [Predictor] whose covariance is that of a kernel, corrected by
// products of tall matrices. It takes marginals a few MB of points at a time.
type Blockwise struct {
	// Kernel gives the covariance before correction. It must stay a covariance under the
	// negative corrections alone. If it is the zero kernel, sampling takes linear time.
	Kernel kernel.Kernel
	// Width is about the number of columns of a correction.
	Width int
	// Correct adds the mean at x to mean, and returns the corrections at x, which
	// need only last until its next call. No call has more points than the first.
	Correct func(ctx context.Context, x *mat.Dense, mean []float64) []Correction
	// MeanAlone, if set, is a quicker way to the mean.
	MeanAlone func(ctx context.Context, x *mat.Dense) []float64
}

// Correction is the matrix Sign·Left·Rightᵀ, with a row of each factor for each point.
// Sign is 1 or −1, and if it is 1 then Left is Right.
type Correction struct {
	Sign        float64
	Left, Right *mat.Dense
}

// Predictor returns the posterior of the part of f that has the kernel k, for a method that
// works from the cross-covariance k(x, Points). explain may overwrite that.
func (s State) Predictor(k kernel.Kernel, explain func(ctx context.Context, x, cross *mat.Dense) []Correction) Blockwise {
	var work *mat.Dense
	return Blockwise{
		Kernel: k, Width: len(s.Weights),
		Correct: func(ctx context.Context, x *mat.Dense, mean []float64) []Correction {
			if work == nil || linalg.Rows(work) < linalg.Rows(x) {
				work = linalg.Allocate(ctx, linalg.Rows(x), len(s.Weights))
			}
			cross := linalg.RowRange(work, 0, linalg.Rows(x))
			fault.Check(k.PairwiseTo(ctx, cross, x, s.Points))
			linalg.MulAdd(ctx, linalg.AsRow(mean), 1, linalg.AsRow(s.Weights), blas.Trans, cross, 1)
			return explain(ctx, x, cross)
		},
		MeanAlone: func(ctx context.Context, x *mat.Dense) []float64 {
			return fault.Must(k.MatVec(ctx, x, s.Points, mat.NewDense(len(s.Weights), 1, s.Weights))).RawMatrix().Data
		},
	}
}

func (b Blockwise) correct(ctx context.Context, x *mat.Dense, mean []float64) []Correction {
	if clear(mean); b.Correct == nil {
		return nil
	}
	return b.Correct(ctx, x, mean)
}

// Mean implements [Predictor].
func (b Blockwise) Mean(ctx context.Context, x *mat.Dense) []float64 {
	if b.MeanAlone != nil {
		return b.MeanAlone(ctx, x)
	}
	mean, _ := b.Marginals(ctx, x)
	return mean
}

// Marginals implements [Predictor].
func (b Blockwise) Marginals(ctx context.Context, x *mat.Dense) (mean, variance []float64) {
	n, step := linalg.Rows(x), BlockRows(b.Width)
	mean, variance = linalg.Allocate(ctx, 1, n).RawRowView(0), linalg.Allocate(ctx, 1, n).RawRowView(0)
	for first := 0; first < n; first += step {
		last := min(first+step, n)
		block := linalg.RowRange(x, first, last)
		prior := Variances(ctx, b.Kernel, block)
		corrections := b.correct(ctx, block, mean[first:last])
		for i, left := range prior {
			for _, c := range corrections {
				left += c.Sign * ops.Dot(c.Left.RawRowView(i), c.Right.RawRowView(i))
			}
			variance[first+i] = max(left, 0)
		}
		fault.Check(ctx.Err())
	}
	return mean, variance
}

// Joint implements [Predictor].
func (b Blockwise) Joint(ctx context.Context, x *mat.Dense) (mean []float64, covariance *mat.Dense) {
	mean, covariance = make([]float64, linalg.Rows(x)), b.uncorrected(ctx, x)
	addCorrections(ctx, covariance, b.correct(ctx, x, mean))
	return mean, covariance
}

// NewJoint returns room for the covariance of n points, if two matrices of a width fit beside it.
func NewJoint(ctx context.Context, n, width int) *mat.Dense {
	Reserve(float64(n)*float64(n+2*width), fmt.Sprintf("the joint covariance of %d points", n), "Use fewer points, or only their variances")
	return linalg.Allocate(ctx, n, n)
}

func (b Blockwise) uncorrected(ctx context.Context, x *mat.Dense) *mat.Dense {
	covariance := NewJoint(ctx, linalg.Rows(x), b.Width)
	fault.Check(b.Kernel.PairwiseTo(ctx, covariance, x, nil))
	fault.Check(CheckFinite("the kernel's variance", linalg.Diagonal(covariance), 1))
	return covariance
}

func addCorrections(ctx context.Context, covariance *mat.Dense, corrections []Correction) {
	if len(corrections) == 0 {
		return
	}
	for _, c := range corrections {
		if c.Left == c.Right {
			linalg.AddGram(ctx, covariance, c.Sign, blas.NoTrans, c.Left)
		} else {
			linalg.MulAdd(ctx, covariance, c.Sign, c.Left, blas.Trans, c.Right, 1)
		}
	}
	linalg.MirrorLower(covariance)
	linalg.AddToDiagonal(covariance, func(i int) float64 { return max(0, -covariance.At(i, i)) })
}

// Sample implements [Predictor]. It draws a coefficient for each column of the positive
// corrections, and factorises the rest of the covariance, if there is any.
func (b Blockwise) Sample(ctx context.Context, x *mat.Dense, draws int, random *rand.Rand) *mat.Dense {
	n, step := linalg.Rows(x), BlockRows(b.Width)
	var covariance *mat.Dense
	if root(b.Kernel).Kind != algebra.Zero {
		covariance, step = b.uncorrected(ctx, x), n
	}
	samples, mean := linalg.Allocate(ctx, n, draws), make([]float64, min(n, step))
	coefficients := map[int]*mat.Dense{}
	var negative []Correction
	for first := 0; first < n; first += step {
		last := min(first+step, n)
		corrections := b.correct(ctx, linalg.RowRange(x, first, last), mean[:last-first])
		block := linalg.RowRange(samples, first, last)
		fillRows(block, mean[:last-first])
		for k, c := range corrections {
			if c.Sign < 0 {
				negative = append(negative, c)
				continue
			}
			if first == 0 {
				coefficients[k] = Normals(random, draws, linalg.Cols(c.Left))
			}
			linalg.MulAdd(ctx, block, 1, c.Left, blas.Trans, coefficients[k], 1)
		}
	}
	if covariance == nil || floats.Norm(linalg.Diagonal(covariance), 1) == 0 {
		return samples
	}
	// What the corrections leave has the rounding errors of the kernel's variances.
	scale := mat.Trace(covariance) / float64(n)
	addCorrections(ctx, covariance, negative)
	factor, err := linalg.FactorizeAtScale(ctx, covariance, scale)
	CheckCovariance(b.Kernel, err)
	linalg.MulAdd(ctx, samples, 1, factor.Triangle(), blas.Trans, Normals(random, draws, n), 1)
	return samples
}

// fillRows sets all of row i of a to values[i].
func fillRows(a *mat.Dense, values []float64) {
	for i, value := range values {
		row := a.RawRowView(i)
		clear(row)
		floats.AddConst(value, row)
	}
}

// Normals returns a matrix of independent standard normal draws.
func Normals(random *rand.Rand, rows, cols int) *mat.Dense {
	normals := make([]float64, rows*cols)
	for i := range normals {
		normals[i] = random.NormFloat64()
	}
	return mat.NewDense(rows, cols, normals)
}
