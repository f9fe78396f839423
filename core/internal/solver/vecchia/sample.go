package vecchia

import (
	"context"
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// ridgeShare of its variance is the noise that an earlier point is taken to have. Without any,
// a smooth kernel on a fine grid has huge weights, and errors grow from point to point without bound.
const ridgeShare = 1e-6

// Sample implements [solver.Predictor], in linear time. The points get a max-min order of their
// own, in which each is conditioned on the nearest earlier ones as well as on its observations
// (Katzfuss et al. 2020). That gives their departures from the mean.
func (f *predictor) Sample(ctx context.Context, x *mat.Dense, draws int, random *rand.Rand) *mat.Dense {
	n, observations := linalg.Rows(x), int32(len(f.data.Residual))
	m := min(f.m, n-1)
	solver.Reserve(float64(n)*float64(2*m+4*linalg.Cols(x)+16), fmt.Sprintf("sampling at %d points", n), "Use fewer")
	tree := kdtree.New(ctx, f.space.place(ctx, x))
	samples, means := solver.Normals(random, n, draws), make([]float64, n)

	// These go by rank. A parent is an earlier point, by its row.
	rows, parents, weights := make([]int32, n), make([]int32, n*m), make([]float64, n*m)
	t := targets{x: linalg.PickRows(changed(ctx, f.change, x), tree.Rows), tree: tree}
	ridge := solver.Variances(ctx, f.term, t.x)
	f.condition(ctx, t, func(i int, c conditional) {
		means[tree.Rows[i]], ridge[i] = c.mean, max(ridgeShare*c.variance, linalg.Jitters[0]*ridge[i])
	})
	t.earlier, t.ridge, t.wantsWeights = m, ridge, true
	f.condition(ctx, t, func(i int, c conditional) {
		rank, row := int(tree.Ranks[i]), tree.Rows[i]
		rows[rank] = row
		floats.Scale(c.spread, samples.RawRowView(int(row)))
		first := len(c.neighbours) - min(rank, m)
		for k, neighbour := range c.neighbours[first:] {
			parents[rank*m+k], weights[rank*m+k] = tree.Rows[neighbour-observations], c.weights[first+k]
		}
	})

	for rank, row := range rows {
		draw := samples.RawRowView(int(row))
		for k := rank * m; k < rank*m+min(rank, m); k++ {
			floats.AddScaled(draw, weights[k], samples.RawRowView(int(parents[k])))
		}
		if rank%64 == 0 {
			fault.Check(ctx.Err())
		}
	}
	for row, mean := range means {
		floats.AddConst(mean, samples.RawRowView(row))
	}
	return samples
}
