package vecchia

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// chain is the joint distribution at new points. They have a max-min order of their own, in which
// each is conditioned on the nearest earlier ones as well as on observations (Katzfuss et al. 2020).
type chain struct {
	// links go by row, as do their parents.
	links []conditional
	// order lists the rows so that parents come first.
	order []int32
}

func (f *predictor) chain(ctx context.Context, x *mat.Dense) chain {
	n := linalg.Rows(x)
	m := min(f.m, n-1)
	solver.Reserve(float64(n)*float64(2*m+4*linalg.Cols(x)+16), fmt.Sprintf("the joint distribution of %d points", n), "Use fewer")
	tree := kdtree.New(ctx, f.space.place(ctx, x))
	c := chain{make([]conditional, n), make([]int32, n)}
	parents, weights := make([]int32, n*m), make([]float64, n*m)
	f.condition(ctx, targets{x: pickRows(changed(ctx, f.change, x), tree.Rows), tree: tree, earlier: m}, func(i int, link conditional) {
		link.parents, link.weights = append(parents[i*m:][:0], link.parents...), append(weights[i*m:][:0], link.weights...)
		for k, parent := range link.parents {
			link.parents[k] = tree.Rows[parent]
		}
		c.links[tree.Rows[i]], c.order[tree.Ranks[i]] = link, tree.Rows[i]
	})
	return c
}

// propagate adds to each row of a the weighted sum of its parents' rows.
func (c chain) propagate(ctx context.Context, a *mat.Dense) {
	for k, i := range c.order {
		link, row := c.links[i], a.RawRowView(int(i))
		for j, parent := range link.parents {
			ops.MulAdd(row, a.RawRowView(int(parent)), link.weights[j:j+1], row)
		}
		if k%64 == 0 {
			fault.Check(ctx.Err())
		}
	}
}

// Sample implements [solver.Predictor], in linear time.
func (f *predictor) Sample(ctx context.Context, x *mat.Dense, draws int, random *rand.Rand) *mat.Dense {
	c, samples := f.chain(ctx, x), solver.Normals(random, linalg.Rows(x), draws)
	for i, link := range c.links {
		floats.Scale(link.spread, samples.RawRowView(i))
	}
	c.propagate(ctx, samples)
	for i, link := range c.links {
		floats.AddConst(link.mean, samples.RawRowView(i))
	}
	return samples
}

// Joint implements [solver.Predictor]. It has the chain's correlations, and the variances of Marginals.
func (f *predictor) Joint(ctx context.Context, x *mat.Dense) (mean []float64, covariance *mat.Dense) {
	n := linalg.Rows(x)
	solver.Reserve(float64(n)*float64(n), fmt.Sprintf("the joint covariance of %d points", n), "Use fewer points, or only their variances")
	c, covariance := f.chain(ctx, x), linalg.Allocate(ctx, n, n)
	covariance.Zero()
	for i, link := range c.links {
		covariance.Set(i, i, link.spread*link.spread)
		mean = append(mean, link.mean)
	}
	// With the weights in B and those squares in D, it is (I − B)⁻¹·D·(I − B)⁻ᵀ.
	c.propagate(ctx, covariance)
	for i := range n {
		for j := range i {
			below, above := covariance.At(i, j), covariance.At(j, i)
			covariance.Set(i, j, above)
			covariance.Set(j, i, below)
		}
	}
	c.propagate(ctx, covariance)

	scales := make([]float64, n)
	for i, variance := range linalg.Diagonal(covariance) {
		if variance > 0 {
			scales[i] = math.Sqrt(c.links[i].variance / variance)
		}
	}
	for i, link := range c.links {
		row := covariance.RawRowView(i)
		floats.Mul(row, scales)
		floats.Scale(scales[i], row)
		row[i] = link.variance
	}
	linalg.MirrorLower(covariance)
	return mean, covariance
}
