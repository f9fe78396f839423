package solver

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/matrix"
)

// Basis is a sum of kernels of finite rank: k(x, y) = φ(x)·φ(y).
//
// Features far from 0, such as Unix times, have a prior variance so far above the
// posterior's that subtracting from it would leave no digit. So solvers work with
// the coefficients of φ, as Bayesian linear regression does.
type Basis []kernel.Kernel

// BasisOf returns the basis that has the given terms.
func BasisOf(terms []Part) (b Basis) {
	for _, term := range terms {
		b = append(b, term.Kernel)
	}
	return b
}

// Features returns φ(x) for each row of x, or nil if some term has no features.
func (b Basis) Features(ctx context.Context, x *mat.Dense) *mat.Dense { return b.FeaturesOf(ctx, x, b) }

// FeaturesOf is Features with zeros in the columns of all terms but the given ones.
func (b Basis) FeaturesOf(ctx context.Context, x *mat.Dense, terms Basis) *mat.Dense {
	var parts []*mat.Dense
	rank, left := 0, slices.Clone(terms)
	for _, term := range b {
		part := features(ctx, term, x)
		if part == nil {
			return nil
		}
		// Equal terms have the same posterior, so any of them will do.
		if i := slices.IndexFunc(left, term.Equal); i >= 0 {
			left = slices.Delete(left, i, i+1)
		} else {
			part.Zero()
		}
		parts, rank = append(parts, part), rank+linalg.Cols(part)
	}
	phi, first := mat.NewDense(linalg.Rows(x), rank, nil), 0
	for _, part := range parts {
		linalg.ColRange(phi, first, first+linalg.Cols(part)).Copy(part)
		first += linalg.Cols(part)
	}
	return phi
}

func features(ctx context.Context, term kernel.Kernel, x *mat.Dense) *mat.Dense {
	switch k := fault.Must(term.Pairwise(ctx, x, nil)).(type) {
	case *matrix.Zero, *matrix.Constant:
		if k.At(0, 0) >= 0 {
			return mat.NewDense(linalg.Rows(x), 1, slices.Repeat([]float64{math.Sqrt(k.At(0, 0))}, linalg.Rows(x)))
		}
	case *matrix.LowRank:
		left, right, weights := k.Factors()
		if left != right || weights != nil && slices.Min(weights) < 0 {
			return nil
		}
		phi := mat.DenseCopyOf(left)
		for j, weight := range weights {
			blas64.Scal(math.Sqrt(weight), phi.ColView(j).(*mat.VecDense).RawVector())
		}
		return phi
	}
	return nil
}

// Regression is the posterior of coefficients β ~ N(0, I), given r = G·β + N(0, I).
type Regression struct {
	// Root·Rootᵀ = I + GᵀG is the posterior precision. Root is lower triangular, with
	// a positive diagonal.
	Root *mat.Dense
	// White is Root⁻¹·Gᵀr, which is Rootᵀ times the posterior mean.
	White []float64
}

// Regress takes the columns of G, and then r, as the rows of a matrix. Householder
// reflections solve the problem without squaring the condition number of G.
func Regress(rows *mat.Dense) Regression {
	r, _, _ := regress(rows, false)
	return r
}

// RegressWithBasis also returns Root⁻¹·[I, Gᵀ], whose rows are orthonormal, and the
// residual [−β, r − G·β] at the posterior mean β, which is orthogonal to them.
func RegressWithBasis(rows *mat.Dense) (r Regression, basis *mat.Dense, residual []float64) {
	return regress(rows, true)
}

func regress(rows *mat.Dense, withBasis bool) (r Regression, basis *mat.Dense, residual []float64) {
	rank, n := linalg.Rows(rows)-1, linalg.Cols(rows)
	wide := mat.NewDense(rank+1, rank+n, nil)
	linalg.ColRange(wide, rank, rank+n).Copy(rows)
	for j := range rank {
		wide.Set(j, j, 1)
	}
	// The workspace suits LAPACK's blocks of up to 64 rows.
	tau, work := make([]float64, rank+1), make([]float64, 64*(rank+1))
	lapack64.Gelqf(wide.RawMatrix(), tau, work, len(work))
	small := linalg.Cholesky{L: mat.DenseCopyOf(linalg.ColRange(wide, 0, rank+1))}.Triangle()
	if withBasis {
		lapack64.Orglq(wide.RawMatrix(), tau, work, len(work))
		basis, residual = linalg.RowRange(wide, 0, rank), wide.RawRowView(rank)
		floats.Scale(small.At(rank, rank), residual)
	}
	for j := range rank {
		if small.At(j, j) > 0 {
			continue
		}
		blas64.Scal(-1, small.Slice(j, rank+1, j, j+1).(*mat.Dense).ColView(0).(*mat.VecDense).RawVector())
		if withBasis {
			floats.Scale(-1, basis.RawRowView(j))
		}
	}
	return Regression{mat.DenseCopyOf(small.Slice(0, rank, 0, rank)), small.RawRowView(rank)[:rank]}, basis, residual
}

// Correct adds the posterior mean of φ·β to mean, for each row φ of features, and
// returns their posterior covariance. It overwrites features.
func (r Regression) Correct(features *mat.Dense, mean []float64) Correction {
	raw := r.Root.RawMatrix()
	root := blas64.Triangular{Uplo: blas.Lower, Diag: blas.NonUnit, N: raw.Rows, Stride: raw.Stride, Data: raw.Data}
	blas64.Trsm(blas.Right, blas.Trans, 1, root, features.RawMatrix())
	for i := range mean {
		mean[i] += floats.Dot(features.RawRowView(i), r.White)
	}
	return Correction{1, features, features}
}
