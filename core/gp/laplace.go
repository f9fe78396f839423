package gp

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/laplace"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Sites are the pseudo-observations of f, and their variances, that stand for y in the
// Laplace approximation: the posterior is the Gaussian one given them.
type Sites struct{ Values, Variances []float64 }

// checkPairing refuses the methods that the Laplace approximation cannot work through.
func (g GP) checkPairing(o Options) error {
	switch {
	case g.Likelihood.Family != "" && o.Blocks != nil:
		return fmt.Errorf("the likelihood %s needs all the data in memory, got blocks: pass arrays, with inducing points if they are large", g.Likelihood.Family)
	case g.Likelihood.family() != nil && !o.Method.isExact() && !o.Method.described().SuitsLaplace:
		return fmt.Errorf("the likelihood %s does not work with method %q: use %q, or for large data inducing points (inducing=500, say)",
			g.Likelihood.Family, o.Method, Exact)
	}
	return nil
}

// toBind returns a GP whose problem is like those that the solver will get for g, but for
// the mean, which may be costly.
func (g GP) toBind(points int) GP {
	if g.Likelihood.family() != nil {
		return GP{Kernel: g.Kernel, Noise: Noise{PerPoint: slices.Repeat([]float64{1}, points)}}
	}
	return GP{Kernel: g.Kernel, Noise: g.Noise, Likelihood: g.Likelihood}
}

// withLaplace puts the approximation around the solver, if g needs it.
func (in inference) withLaplace(ctx context.Context, g GP) inference {
	if g.Likelihood.family() != nil {
		// Which problems one of several threads sees is a matter of chance, and must not show in a fit.
		in.laplace = &laplace.Solver{Method: in.method, Gaussian: in.solver, Remembers: !parallel.IsAlone(ctx)}
	}
	return in
}

// latentProblem returns the prior of f at the data, and what is observed of it.
func (in inference) latentProblem(ctx context.Context, g GP) (problem, laplace.Problem) {
	p := g.problem(ctx, data{x: in.x, y: make([]float64, len(in.y))})
	mean := addLogExposure(floats.ScaleTo(p.Residual, -1, p.Residual), g.Likelihood.Exposure)
	return p, laplace.Problem{Prior: p.Problem, Mean: mean, Y: in.y, Likelihood: g.Likelihood.model()}
}

func (in inference) laplaceValue(ctx context.Context, g GP) Likelihood {
	_, latent := in.latentProblem(ctx, g)
	l := in.laplace.Likelihood(ctx, latent)
	return Likelihood{Value: l.Value, LowerBound: in.method.LowerBound, Jitter: l.Jitter}
}

func (in inference) laplaceGradient(ctx context.Context, g GP) Likelihood {
	p, latent := in.latentProblem(ctx, g)
	l, byParts, byLikelihood := in.laplace.Gradient(ctx, latent)
	gradient := p.byValues(ctx, byParts)
	copy(gradient[len(gradient)-len(byLikelihood):], byLikelihood)
	return Likelihood{l.Value, in.method.LowerBound, gradient, l.Jitter}
}

func (in inference) laplaceCondition(ctx context.Context, g GP) *Posterior {
	_, latent := in.latentProblem(ctx, g)
	sites, state := in.laplace.Condition(ctx, latent)
	g.Likelihood.Exposure = slices.Clone(g.Likelihood.Exposure)
	p := g.posterior(in.method, state, in.data)
	if p.Observations != nil {
		floats.Sub(sites.Values, addLogExposure(make([]float64, len(in.y)), g.Likelihood.Exposure))
		p.Sites = Sites(sites)
	}
	return p
}

// problem returns the Gaussian problem that a posterior which keeps its data is the solution of.
func (p *Posterior) problem(ctx context.Context) problem {
	if p.Prior.Likelihood.family() == nil {
		return p.Prior.problem(ctx, data{x: p.Points, y: p.Observations})
	}
	gaussian := GP{Kernel: p.Prior.Kernel, Mean: p.Prior.Mean, Noise: Noise{PerPoint: p.Sites.Variances}}
	return gaussian.problem(ctx, data{x: p.Points, y: p.Sites.Values})
}

// checkSites is for a posterior that keeps its data.
func (p *Posterior) checkSites() {
	if p.Prior.Likelihood.family() == nil {
		return
	}
	n := len(p.Weights)
	if len(p.Sites.Values) != n || len(p.Sites.Variances) != n {
		fault.Raisef("a posterior must have a site for each of its %d points, got %d values and %d variances", n, len(p.Sites.Values), len(p.Sites.Variances))
	}
	fault.Check(Noise{PerPoint: p.Sites.Variances}.check())
	fault.Check(checkExposure(p.Prior.Likelihood.Exposure, n))
}

// withoutOwnSite returns the moments of each observation given all other sites, from the
// errors and variances of predicting its own site from those. It overwrites them.
func (p *Posterior) withoutOwnSite(ctx context.Context, errors, variances []float64) (mean, variance []float64, err error) {
	floats.SubTo(errors, p.Sites.Values, errors)
	for i := range variances {
		variances[i] = max(variances[i]-p.Sites.Variances[i], 0)
	}
	return Predictive{addLogExposure(errors, p.Prior.Likelihood.Exposure), variances, p.Prior.Likelihood.model(), solver.Noise{0}}.Moments(ctx)
}
