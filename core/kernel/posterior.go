package kernel

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/matrix"
)

// Posterior returns the kernel kij(x, y) − kzi(z, x)ᵀ·Kz⁻¹·kzj(z, y). It copies z,
// and factorises Kz once, with no jitter. Kz may be a *mat.Cholesky.
func Posterior(kij, kzi, kzj Kernel, z, Kz mat.Matrix) Kernel {
	return build(func() *algebra.Node { return conditioned(kij.root(), kzi, kzj, observe(z, "Kz", Kz)) })
}

// Subspace returns the kernel kzi(z, x)ᵀ·A⁻¹·kzj(z, y). It copies z, and factorises A once.
func Subspace(kzi, kzj Kernel, z, A mat.Matrix) Kernel {
	return build(func() *algebra.Node { return conditioned(nil, kzi, kzj, observe(z, "A", A)) })
}

// PosteriorMean returns the mean mi(x) + kzi(z, x)ᵀ·Kz⁻¹·(y − mz(z)). It copies z,
// and solves with Kz once.
func PosteriorMean(mi, mz Mean, kzi Kernel, z, Kz mat.Matrix, y []float64) Mean {
	return buildMean(func() *algebra.Node {
		fault.Check(kzi.Err())
		o := observe(z, "Kz", Kz)
		residual := fault.Must(mz.Eval(context.Background(), o.z))
		if len(y) != len(residual) {
			fault.Raisef("y must have an entry for each of the %d points of z, got %d", len(residual), len(y))
		}
		weights := fault.Must(o.factor.Solve(mat.NewVecDense(len(y), floats.SubTo(residual, y, residual))))
		return algebra.New(algebra.PosteriorMean, true, []*algebra.Node{mi.root()}, algebra.Holding(&evaluate.Section{Kernel: kzi.root(), Z: o.z, Weights: weights}))
	})
}

// observed is the points that are conditioned on, and the factor of their matrix.
type observed struct {
	z      *mat.Dense
	factor *matrix.Factor
}

func observe(z mat.Matrix, name string, a mat.Matrix) observed {
	n := evaluate.View("z", z).Shape[0]
	factor, err := matrix.Factorize(a)
	if err != nil {
		fault.Raise(fmt.Errorf("%s: %w", name, err))
	}
	if rows, _ := a.Dims(); rows != n {
		fault.Raisef("%s must have a row for each of the %d points of z, got %d", name, n, rows)
	}
	return observed{mat.DenseCopyOf(z), factor}
}

func conditioned(prior *algebra.Node, kzi, kzj Kernel, o observed) *algebra.Node {
	width, _ := fault.Must(o.factor.Whiten(mat.NewVecDense(o.z.RawMatrix().Rows, nil))).Dims()
	var right algebra.Object
	if !algebra.Equal(kzi.root(), kzj.root()) {
		right = o.section(kzj)
	}
	return algebra.Conditioned(prior, prior != nil && algebra.Equal(prior, kzi.root()), width, o.section(kzi), right)
}

// section returns x ↦ W·k(z, x), where WᵀW is the inverse of the matrix.
func (o observed) section(k Kernel) *evaluate.Section {
	return &evaluate.Section{
		Kernel: k.root(), Z: o.z,
		Apply: func(_ context.Context, rows *mat.Dense) mat.Matrix { return fault.Must(o.factor.Whiten(rows.T())).T() },
		Solve: func(_ context.Context, rows *mat.Dense) mat.Matrix { return fault.Must(o.factor.Solve(rows.T())).T() },
	}
}
