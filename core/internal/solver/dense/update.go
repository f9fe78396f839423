package dense

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Update adds rows to the factor. It gives up if they need more jitter than the others have,
// or if the new points change what must stay out of the factor.
func (p posterior) Update(ctx context.Context, problem solver.Problem) (_ solver.State, ok bool) {
	trend, features := solver.FindTrend(ctx, problem)
	if (trend == nil) != (p.trend == nil) || trend != nil && !slices.Equal(trend.Noise, problem.Noise) {
		return
	}
	k := problem.Kernel
	if trend != nil {
		k = trend.Rest.Kernel
	}
	old, n := len(p.state.Weights), len(problem.Residual)
	x, added := linalg.RowRange(problem.X, old, n), n-old
	solver.Reserve(float64(added)*float64(3*n), fmt.Sprintf("adding %d points to %d", added, old), "Use inducing points")

	// The old residual goes along with the new rows, so that the factor is read only once.
	rows, corner := mat.NewDense(added+1, old, nil), mat.NewDense(added, added, nil)
	cross := linalg.RowRange(rows, 0, added)
	fault.Check(k.PairwiseTo(ctx, cross, x, p.state.Points))
	rows.SetRow(added, problem.Residual[:old])
	p.factor.WhitenRows(ctx, rows)
	fault.Check(k.PairwiseTo(ctx, corner, x, nil))
	linalg.AddToDiagonal(corner, func(i int) float64 { return problem.Noise.At(old + i) })
	p.factor.Jitter = p.state.Jitter
	factor, ok := p.factor.Extend(ctx, cross, corner)
	if !ok {
		return
	}
	white := slices.Concat(rows.RawRowView(added), problem.Residual[old:])
	for i := old; i < n; i++ {
		row := factor.Row(i)
		white[i] = (white[i] - ops.Dot(row[:i], white[:i])) / row[i]
	}
	return solved(ctx, factor, trend, features, white).state(), true
}
