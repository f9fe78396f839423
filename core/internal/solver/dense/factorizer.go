package dense

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/matrix"
)

// Factorize implements [solver.Factorizer].
func (c *cholesky) Factorize(ctx context.Context, p solver.Problem) solver.Factorized {
	s := c.solve(ctx, p)
	return solver.Factorized{AtZero: s.Likelihood, SolveRows: posterior{factor: s.factor, trend: s.trend}.SolveRows}
}

// QuadraticGradient implements [solver.Factorizer].
func (c *cholesky) QuadraticGradient(ctx context.Context, p solver.Problem, weights *mat.Dense, signs []float64) []float64 {
	gradient := fault.Must(p.Kernel.Gradient(ctx, p.X, nil, matrix.NewLowRank(mat.DenseCopyOf(weights.T()), nil, signs)))
	floats.Scale(0.5, gradient)
	return gradient
}

// ConditionEach implements [solver.Factorizer].
func (c *cholesky) ConditionEach(ctx context.Context, p solver.Problem, residuals *mat.Dense) (states []solver.State) {
	atZero := c.Condition(ctx, p)
	opened := open(solver.Saved{State: atZero}).(posterior)
	weights := mat.DenseCopyOf(residuals)
	opened.SolveRows(ctx, weights)
	for j := range linalg.Rows(weights) {
		state := atZero.With(residuals.RawRowView(j), weights.RawRowView(j), weights.RawRowView(j))
		if trend := opened.trend; trend != nil {
			white := linalg.AsRow(slices.Clone(residuals.RawRowView(j)))
			opened.factor.WhitenRows(ctx, white)
			state.Arrays["trend_white"] = mat.NewDense(1, len(trend.White), nil)
			linalg.MulAdd(ctx, state.Arrays["trend_white"], 1, white, blas.Trans, trend.AtData(), 0)
		}
		states = append(states, state)
	}
	return states
}
