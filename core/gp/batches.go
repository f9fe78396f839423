package gp

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// PredictBatches is PredictJoint for each run of size rows of x. The covariances
// stand one below the other, in a matrix of size columns.
func (p *Posterior) PredictBatches(ctx context.Context, x mat.Matrix, size int) (mean []float64, covariances *mat.Dense, err error) {
	return p.Whole().PredictBatches(ctx, x, size)
}

// PredictBatches is that of [Posterior], for the component.
func (c Component) PredictBatches(ctx context.Context, x mat.Matrix, size int) (mean []float64, covariances *mat.Dense, err error) {
	defer fault.Recover(&err)
	if size == 1 {
		mean, variance, err := c.Predict(ctx, x)
		fault.Check(err)
		return mean, mat.NewDense(len(variance), 1, variance), nil
	}
	f := c.at(ctx, x)
	n, step := linalg.Rows(f.x), size
	if checkBatches(n, size); n == size {
		return c.PredictJoint(ctx, x)
	}
	// Small batches share their solves, unless the points of a prediction affect each other.
	const rowsAtOnce = 64
	if _, isBlockwise := f.smooth.(solver.Blockwise); isBlockwise {
		step *= max(1, rowsAtOnce/size)
	}
	mean, covariances = make([]float64, n), linalg.Allocate(ctx, n, size)
	// A host would keep each joint covariance to the end of the call.
	ctx = memory.WithAllocator(ctx, nil)
	for first := 0; first < n; first += step {
		means, joint := f.smooth.Joint(ctx, linalg.RowRange(f.x, first, min(first+step, n)))
		for i, value := range means {
			mean[first+i] = value
			covariances.SetRow(first+i, joint.RawRowView(i)[i-i%size:][:size])
		}
	}
	f.eachWhite(ctx, func(i int, white float64) { covariances.Set(i, i%size, max(covariances.At(i, i%size)+white, 0)) })
	return f.addMean(ctx, mean), covariances, nil
}

func checkBatches(points, size int) {
	if size < 1 || points%size != 0 {
		fault.Raisef("the size of a batch must divide the %d rows of x, got %d", points, size)
	}
}
