package gp

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
	"github.com/mercer-ml/mercer/core/kernel"
)

// cross is the covariance between different observations. A Delta that is noise
// among the training points is zero here, even where coordinates agree: were it
// to compare them, repeated points would give negative variances.
type cross kernel.Kernel

func (c cross) tree() *evaluate.Tree { return evaluate.Expression(c).Tree(false) }

func apart(x, z *mat.Dense) evaluate.Pair {
	return evaluate.Pair{X: evaluate.View("x", x), Y: evaluate.View("z", z), Apart: true}
}

func (c cross) pairwiseTo(ctx context.Context, dst, x, z *mat.Dense) (err error) {
	defer fault.Recover(&err)
	c.tree().PairwiseTo(ctx, evaluate.View("dst", dst), apart(x, z))
	return nil
}

func (c cross) matVec(ctx context.Context, x, z *mat.Dense, v []float64) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	return c.tree().MatVec(ctx, apart(x, z), tile.Column(v)), nil
}

func (c cross) gradient(ctx context.Context, x, z, cotangent *mat.Dense) (_ []float64, err error) {
	defer fault.Recover(&err)
	return c.tree().Gradient(ctx, apart(x, z), cotangent, lower.Params).Params, nil
}
