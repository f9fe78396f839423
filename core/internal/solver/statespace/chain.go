package statespace

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// chain is the posterior covariance at the new times of a grid, without the trend's.
// Between times i ≤ j it is backward_j·T·forward_i, where T is the product of the
// transitions of the filter's mean from i to j.
type chain struct {
	prediction
	factor
	forward, backward [][]float64
}

func (s *smoother) chain(ctx context.Context, x *mat.Dense) (c chain) {
	d := s.Size()
	c.prediction = s.predict(ctx, x, s.whole(connect), 1+d+len(s.factorEntries()))
	var rest [][]float64
	c.factor, rest = s.newFactor(series{}, c.values)
	c.forward, c.backward = rest[2:][:d], rest[2+d:]
	fault.Check(solver.CheckFinite("the kernel's variance", c.atWanted(rest[1]), 1))
	return c
}

// link is one new time of a chain.
type link struct {
	// row is where it was given.
	row               int
	forward, backward []float64
	// transition is T from the new time before.
	transition []float64
}

// links yields the new times in ascending order.
func (c chain) links(ctx context.Context) func(yield func(int, link) bool) {
	return func(yield func(int, link) bool) {
		d := len(c.gains)
		a, spare, seen := small(d), make([]float64, d*d), make([]float64, d)
		l := link{forward: make([]float64, d), backward: make([]float64, d), transition: make([]float64, d*d)}
		for i, j := c.places[0], 0; j < len(c.places); i++ {
			clear(spare)
			for _, e := range c.transition {
				addScaled(a.row(spare, e.row), e.values[i], a.row(l.transition, e.col))
			}
			l.transition, spare = spare, l.transition
			if i%max(pollEvery/d, 1) == 0 {
				fault.Check(ctx.Err())
			}
			if i == c.places[j] {
				for k := range d {
					l.forward[k], l.backward[k] = c.forward[k][i], c.backward[k][i]
				}
				if l.row = c.wanted.row(j); !yield(j, l) {
					return
				}
				a.setIdentity(l.transition)
				j++
				continue
			}
			clear(seen)
			for _, e := range c.observation {
				addScaled(seen, e.values[i], a.row(l.transition, e.col))
			}
			for k, gain := range c.gains {
				addScaled(a.row(l.transition, k), -gain[i], seen)
			}
			if i%16 == 0 && floats.Norm(l.transition, math.Inf(1)) < negligible {
				clear(l.transition)
				i = c.places[j] - 1
			}
		}
	}
}

// fill sets the lower triangle of a matrix to the covariance.
func (c chain) fill(ctx context.Context, covariance *mat.Dense) {
	d, m := len(c.gains), len(c.places)
	// Column i of carried is T·forward_i, up to the present time.
	carried, spare, row := make([]float64, d*m), make([]float64, d*m), make([]float64, m)
	for j, l := range c.links(ctx) {
		small(d).mul(spare, l.transition, carried)
		carried, spare = spare, carried
		clear(row)
		for k := range d {
			carried[k*m+j] = l.forward[k]
			addScaledLong(row, l.backward[k:], carried[k*m:][:j+1])
		}
		row[j] = max(row[j], 0)
		for i, entry := range row[:j+1] {
			other := c.wanted.row(i)
			covariance.Set(max(l.row, other), min(l.row, other), entry)
		}
		fault.Check(ctx.Err())
	}
}

// Sample takes time in proportion to the data plus the numbers that it draws.
func (s *smoother) Sample(ctx context.Context, x *mat.Dense, draws int, random *rand.Rand) *mat.Dense {
	c, samples := s.chain(ctx, x), linalg.Allocate(ctx, linalg.Rows(x), draws)
	// What the data leave has the rounding errors of the kernel's variances.
	scale := stat.Mean(solver.Variances(ctx, s.kernel, x), nil)
	for tries, jitter := 0, 0.0; !c.draw(ctx, samples, jitter, leastPivot*scale, random); tries++ {
		if tries == len(linalg.Jitters) {
			solver.CheckCovariance(s.kernel, linalg.ErrNotPositive)
		}
		jitter = scale * linalg.Jitters[tries]
	}
	if c.trend != nil {
		linalg.MulAdd(ctx, samples, 1, c.trend, blas.Trans, solver.Normals(random, draws, linalg.Cols(c.trend)), 1)
	}
	return samples
}

// draw sets samples to the mean plus the covariance's Cholesky factor times noise. The factor
// is a chain too, so it is found on the way. draw reports whether no pivot was below the floor.
func (c chain) draw(ctx context.Context, samples *mat.Dense, jitter, floor float64, random *rand.Rand) bool {
	d, draws := len(c.gains), linalg.Cols(samples)
	a, work, column, noise := small(d), make([]float64, d*d), make([]float64, d), make([]float64, draws)
	// states has a column for each draw, and explained is their covariance.
	states, spare, explained := make([]float64, d*draws), make([]float64, d*draws), make([]float64, d*d)
	for _, l := range c.links(ctx) {
		a.mul(spare, l.transition, states)
		states, spare = spare, states
		a.mulTransposed(work, l.transition, explained)
		clear(explained)
		a.addSymmetric(explained, work, l.transition)

		a.apply(column, l.forward, -1, explained, l.backward)
		pivot := dot(l.backward, column) + jitter
		if !(pivot >= floor) {
			return false
		}
		root, row := math.Sqrt(pivot), samples.RawRowView(l.row)
		for i := range noise {
			noise[i] = random.NormFloat64()
			row[i] = c.mean[l.row] + root*noise[i]
		}
		if pivot == 0 {
			continue
		}
		floats.Scale(1/root, column)
		for k := range d {
			state := states[k*draws:][:draws]
			addScaledLong(row, l.backward[k:], state)
			addScaledLong(state, column[k:], noise)
			addScaled(a.row(explained, k), column[k], column)
		}
	}
	return true
}
