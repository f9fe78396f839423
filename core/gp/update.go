package gp

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Update returns the posterior given the further observations y at x, with the same
// parameters and method. p stays valid, and may share memory with the result.
//
// noise has the variance of each new observation if the GP has one for each point, and is
// otherwise nil. For each new point, a dense posterior takes O(n²) time, and one with m
// inducing points O(m²), after O(m³) for the call. The other methods condition again, as
// does the Laplace approximation.
func (p *Posterior) Update(ctx context.Context, x mat.Matrix, y, noise []float64) (_ *Posterior, err error) {
	defer fault.Recover(&err)
	o, added := p.open(), p.Prior
	if isGiven := noise != nil; isGiven != (p.Prior.Noise.PerPoint != nil) {
		if isGiven {
			fault.Raisef("noise must be left out, since the GP has one variance for all points")
		}
		fault.Raisef("noise must give a variance for each new point, since the GP has one for each of the others")
	}
	isLaplace := added.Likelihood.family() != nil
	if isLaplace && (p.Observations == nil || len(added.Likelihood.Exposure) > 1) {
		fault.Raisef("a posterior with the likelihood %s cannot be updated if it has inducing points, or an exposure for each point: "+
			"condition on all the data", added.Likelihood.Family)
	}
	added.Noise.PerPoint = noise
	d := fault.Must(added.observe(fault.Must(pointsLike("x", x, p.Points)), y))
	g := p.Prior
	g.Noise.PerPoint = slices.Concat(g.Noise.PerPoint, noise)
	if p.Observations != nil {
		all := slices.Concat(mat.DenseCopyOf(p.Points).RawMatrix().Data, d.x.RawMatrix().Data)
		width := linalg.Cols(d.x)
		added, d = g, data{x: mat.NewDense(len(all)/width, width, all), y: slices.Concat(p.Observations, y)}
	}

	method := fault.Must(methodNamed(p.State.Solver))
	if updater, canUpdate := o.Posterior.(solver.Updater); canUpdate && !isLaplace {
		if state, ok := updater.Update(ctx, added.problem(ctx, d).Problem); ok {
			updated := g.posterior(method, state, d)
			updated.Columns = p.Columns
			return updated, nil
		}
	}
	options := Options{Method: Exact}
	if method.Suits == nil {
		options.Method = Method(method.Name)
	}
	updated := fault.Must(g.Condition(ctx, d.x, d.y, &options))
	updated.Columns = p.Columns
	return updated, nil
}
