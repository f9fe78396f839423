package vecchia

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// predictor is the posterior of the part of f that has the kernel term.
//
// The mean and variance at a point are the exact ones given some of the observations. So
// they are honest by construction, and do not depend on what else is predicted.
type predictor struct {
	// data go by position in the tree. They and the term are past the shared change, if there is one.
	data    solver.Problem
	term    kernel.Kernel
	isWhole bool
	change  *algebra.Node
	m       int
	space   space
	tree    *kdtree.Tree
	scales  []scale
}

// scale asks for the count nearest observations among those that come before some rank.
type scale struct{ count, before int }

// scalesFor says which 3·m observations a new point is conditioned on. Deep in a gap, the nearest
// all lie on one side. The first points of a max-min order are spread evenly, so the
// nearest of ever fewer of those reach all the way around it.
func scalesFor(n, m int) []scale {
	const coarseScales = 3
	if n <= 3*m {
		return []scale{{n, n}}
	}
	coarse := m / 2
	scales := []scale{{3*m - coarseScales*coarse, n}}
	for k := 1; k <= coarseScales; k++ {
		share := math.Pow(float64(m)/float64(n), float64(k)/float64(coarseScales+1))
		scales = append(scales, scale{coarse, int(share * float64(n))})
	}
	return scales
}

// targets are points to predict at, by position in a tree of their own.
type targets struct {
	x    *mat.Dense
	tree *kdtree.Tree
	// areData says that they are the observations, and that each must do without its own.
	areData bool
	// earlier is how many earlier targets each is conditioned on, as if they had noise of the variances in ridge.
	earlier int
	ridge   []float64
	// wantsWeights asks for more of a conditional than its mean and variance.
	wantsWeights bool
}

// conditional is the distribution of f at a target.
type conditional struct {
	// mean and variance are given its observations.
	mean, variance float64
	// f is the weighted sum of its neighbours, plus a normal draw times spread. They number the
	// observations, and then the earlier targets. The slices last until the next conditional.
	neighbours []int32
	weights    []float64
	spread     float64
}

// Mean implements [solver.Predictor].
func (f *predictor) Mean(ctx context.Context, x *mat.Dense) []float64 {
	mean, _ := f.Marginals(ctx, x)
	return mean
}

// Marginals implements [solver.Predictor].
func (f *predictor) Marginals(ctx context.Context, x *mat.Dense) (mean, variance []float64) {
	const step = 1 << 20
	n := linalg.Rows(x)
	mean, variance = linalg.Allocate(ctx, 1, n).RawRowView(0), linalg.Allocate(ctx, 1, n).RawRowView(0)
	for first := 0; first < n; first += step {
		block := linalg.RowRange(x, first, min(first+step, n))
		// Points that are close find their observations in the cache.
		tree := kdtree.NewUnordered(ctx, f.space.place(ctx, block))
		f.condition(ctx, targets{x: linalg.PickRows(changed(ctx, f.change, block), tree.Rows), tree: tree}, func(i int, c conditional) {
			mean[first+int(tree.Rows[i])], variance[first+int(tree.Rows[i])] = c.mean, c.variance
		})
	}
	return mean, variance
}

// conditioner is the state of one worker.
type conditioner struct {
	*predictor
	targets
	*batch
	// observed is how many members of a block are observations. They come first.
	observed                 int
	amongData, amongTargets  kdtree.Searcher
	neighbours, present      []int32
	ofTerm, original, chosen []float64
}

// condition passes the conditional of each target to use, from several goroutines.
func (f *predictor) condition(ctx context.Context, t targets, use func(target int, c conditional)) {
	observed := 0
	for _, s := range f.scales {
		observed += s.count
	}
	l := newLayout(f.data.Kernel, linalg.Rows(t.x), observed+t.earlier+1, linalg.Cols(t.x))
	workers := make([]*conditioner, l.workers)
	l.run(ctx, func(ctx context.Context, b *batch) {
		if workers[b.worker] == nil {
			workers[b.worker] = &conditioner{
				predictor: f, targets: t, batch: b, observed: observed,
				amongData: kdtree.Searcher{Tree: f.tree}, amongTargets: kdtree.Searcher{Tree: t.tree},
				neighbours: make([]int32, b.size), present: make([]int32, b.size), chosen: make([]float64, b.size),
			}
		}
		c := workers[b.worker]
		b.setMembers(c.neighboursOf)
		c.setCovariances(ctx)
		for s := 0; s*depth < b.count; s++ {
			c.solve(s, use)
		}
	})
}

// neighboursOf numbers the targets after the observations.
func (c *conditioner) neighboursOf(target int) ([]int32, int) {
	n, point := len(c.data.Residual), c.targets.tree.Point(target)
	// The first entry is no neighbour. It keeps an observation from choosing itself.
	if c.neighbours[0] = kdtree.None; c.areData {
		c.neighbours[0] = int32(target)
	}
	found := 1
	for _, s := range c.scales {
		c.amongData.Nearest(c.neighbours[found:][:s.count], kdtree.Query{Point: point, Before: s.before, Except: c.neighbours[:found]})
		found += s.count
	}
	if earlier := c.neighbours[found:]; len(earlier) > 0 {
		c.amongTargets.Nearest(earlier, kdtree.Query{Point: point, Before: int(c.targets.tree.Ranks[target])})
		for k := 0; k < len(earlier) && earlier[k] != kdtree.None; k++ {
			earlier[k] += int32(n)
		}
	}
	return c.neighbours[1:], n + target
}

// setCovariances takes the whole kernel between observations, and the term in the rows of targets.
func (c *conditioner) setCovariances(ctx context.Context) {
	c.setPairs(c.data.X, c.targets.x)
	treeOf(c.data.Kernel).ElwiseTo(ctx, c.matrices, c.pairs())
	if c.isWhole {
		return
	}
	c.ofTerm = slices.Grow(c.ofTerm[:0], len(c.matrices))[:len(c.matrices)]
	treeOf(c.term).ElwiseTo(ctx, c.ofTerm, c.pairs())
	for first, length := 0, triangle(c.size)*depth; first < len(c.matrices); first += length {
		skipped := triangle(c.observed) * depth
		copy(c.matrices[first+skipped:first+length], c.ofTerm[first+skipped:])
	}
}

// factoriseWithJitter follows the policy of linalg.Jitters for each block by itself. It
// returns the prior variances of the targets.
func (c *conditioner) factoriseWithJitter(s int) (prior [depth]float64) {
	members, matrices := c.stack(s)
	c.original = append(c.original[:0], matrices...)
	copy(prior[:], matrices[diagonal(c.size-1):])
	fault.Check(solver.CheckFinite("the kernel's variance", prior[:], depth))
	var jitters [depth]float64
	noise := func(member int32, lane int) float64 {
		if int(member) < len(c.data.Residual) {
			return c.data.Noise.At(int(member)) + jitters[lane]
		}
		if c.ridge == nil {
			return jitters[lane]
		}
		return c.ridge[int(member)-len(c.data.Residual)] + jitters[lane]
	}
	for tries := 0; ; tries++ {
		failed := c.factorise(s, c.size-1, noise)
		if failed == 0 {
			return prior
		}
		for lane := range depth {
			if failed&(1<<lane) == 0 {
				continue
			}
			if tries == len(linalg.Jitters) {
				giveUp(c.data.Kernel, jitters[lane])
			}
			total := 0.0
			for i := range c.size {
				if member := members[i*depth+lane]; member != kdtree.None {
					total += c.original[diagonal(i)+lane] + noise(member, lane)
				}
			}
			jitters[lane] = linalg.Jitters[tries] * max(total, 0) / float64(c.size)
		}
		copy(matrices, c.original)
	}
}

func (c *conditioner) solve(s int, use func(target int, c conditional)) {
	members, factor := c.stack(s)
	prior, m, observed := c.factoriseWithJitter(s), c.size-1, c.observed*depth
	// The last row of the factor is the target's covariance with its neighbours, whitened.
	whitened := factor[triangle(m)*depth:][:m*depth]
	gather(c.residual[:observed], members[:observed], c.data.Residual)
	ops.StackForward(c.residual, factor, c.observed)
	var mean, byData, byTargets [depth]float64
	ops.Mul(c.work[:observed], whitened[:observed], c.residual[:observed])
	ops.ColSums(mean[:], c.work[:observed])
	ops.Mul(c.work[:m*depth], whitened, whitened)
	ops.ColSums(byData[:], c.work[:observed])
	if c.wantsWeights {
		ops.ColSums(byTargets[:], c.work[observed:m*depth])
		ops.StackBackward(whitened, factor, m)
	}
	first, lanes := c.lanes(s)
	for lane := range lanes {
		variance, count := max(prior[lane]-byData[lane], 0), 0
		for k := lane; c.wantsWeights && k < m*depth; k += depth {
			if members[k] != kdtree.None {
				c.present[count], c.chosen[count] = members[k], whitened[k]
				count++
			}
		}
		use(first+lane, conditional{mean[lane], variance, c.present[:count], c.chosen[:count], math.Sqrt(max(variance-byTargets[lane], 0))})
	}
}
