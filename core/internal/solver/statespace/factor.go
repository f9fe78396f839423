package statespace

import (
	"context"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
)

// factor is the Cholesky factor of the covariance of a series, in the form that the filter
// leaves it: for each point a transition, an observation, a gain and a variance. It is
// a [solver.Whitener] for rows in the order that the times were given.
type factor struct {
	series
	variances               []float64
	gains                   [][]float64
	transition, observation []entry
}

// entry is one that is not always zero, with its value at each point.
type entry struct {
	row, col int
	values   []float64
}

// newFactor takes what the program factorise gave, and returns any further values.
func (m *model) newFactor(s series, values [][]float64) (f factor, rest [][]float64) {
	f, rest = factor{series: s, variances: values[0], gains: values[1:][:m.Size()]}, values[1+m.Size():]
	distinct := m.factorEntries()
	for i, row := range m.Transition {
		for j, e := range row {
			if e != nil {
				f.transition = append(f.transition, entry{i, j, rest[slices.Index(distinct, e)]})
			}
		}
		if e := m.Observation[i]; e != nil {
			f.observation = append(f.observation, entry{0, i, rest[slices.Index(distinct, e)]})
		}
	}
	return f, rest[len(distinct):]
}

// pollEvery is the number of points between two looks at whether a call was cancelled.
const pollEvery = 1 << 12

// eachRow calls do with each row of b, and two vectors of zeros as long as the state.
func (f factor) eachRow(ctx context.Context, b *mat.Dense, do func(row, state, spare []float64)) {
	rows, d := linalg.Rows(b), len(f.gains)
	work := time.Duration(rows * len(f.times) * (5 + 2*len(f.transition)))
	fault.Check(parallel.Run(ctx, parallel.Workers(rows, work), rows, func(_, i int) {
		do(b.RawRowView(i), make([]float64, d, d+16), make([]float64, d, d+16))
	}))
}

// WhitenRows replaces each row by its standardised innovations.
func (f factor) WhitenRows(ctx context.Context, b *mat.Dense) {
	f.eachRow(ctx, b, func(row, mean, predicted []float64) {
		for i, variance := range f.variances {
			for _, e := range f.transition {
				predicted[e.row] += e.values[i] * mean[e.col]
			}
			innovation := row[f.row(i)]
			for _, e := range f.observation {
				innovation -= e.values[i] * predicted[e.col]
			}
			for k, gain := range f.gains {
				mean[k], predicted[k] = predicted[k]+gain[i]*innovation, 0
			}
			row[f.row(i)] = innovation / math.Sqrt(variance)
		}
	})
}

// UnwhitenRows is the transpose of WhitenRows.
func (f factor) UnwhitenRows(ctx context.Context, b *mat.Dense) {
	f.eachRow(ctx, b, func(row, adjoint, predicted []float64) {
		for i, variance := range slices.Backward(f.variances) {
			weight := row[f.row(i)] / math.Sqrt(variance)
			for k, gain := range f.gains {
				weight -= gain[i] * adjoint[k]
				predicted[k], adjoint[k] = adjoint[k], 0
			}
			for _, e := range f.observation {
				predicted[e.col] += e.values[i] * weight
			}
			for _, e := range f.transition {
				adjoint[e.col] += e.values[i] * predicted[e.row]
			}
			row[f.row(i)] = weight
		}
	})
}
