// Package schema describes the noise and the posterior of a GP as JSON and named
// arrays. Saved files, Python's objects and their pickles all hold this form, so
// a change to it needs a new version of the format.
package schema

import (
	"cmp"
	"maps"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/algebra"
)

// Arrays are matrices by name. A vector is one row, and nil is no array.
type Arrays map[string]*mat.Dense

// Row returns a vector as an array.
func Row(values []float64) *mat.Dense {
	if len(values) == 0 {
		return nil
	}
	return mat.NewDense(1, len(values), values)
}

// Vector returns the entries of a contiguous array, or nil.
func (a Arrays) Vector(name string) []float64 {
	if array := a[name]; array != nil {
		return array.RawMatrix().Data
	}
	return nil
}

// Noise goes with the array "noise", if it is given per point.
type Noise struct {
	Variance float64 `json:"variance"`
	Fixed    bool    `json:"fixed,omitempty"`
	Lower    float64 `json:"lower,omitempty"`
	Upper    float64 `json:"upper,omitempty"`
	// Prior is written as algebra.Prior's Token does.
	Prior string `json:"prior,omitempty"`
	// Unsaid lets a fit tune a variance of zero, which it otherwise holds.
	Unsaid bool `json:"unsaid,omitempty"`

	Likelihood *Likelihood `json:"likelihood,omitempty"`
	// Offsets and Scales are those of a model of several outputs.
	Offsets []float64 `json:"offsets,omitempty"`
	Scales  []float64 `json:"scales,omitempty"`
}

// OfNoise describes what g has beside its kernel and mean, and adds its arrays to arrays.
func OfNoise(g gp.GP, arrays Arrays) *Noise {
	n := g.Noise
	arrays["noise"] = Row(n.PerPoint)
	return &Noise{
		Variance: n.Variance, Fixed: n.Fixed, Lower: max(n.Lower, 0), Upper: finiteOrZero(n.Upper), Prior: n.Prior.Token(),
		Unsaid: n.Variance == 0 && !n.Fixed && n.PerPoint == nil, Likelihood: ofLikelihood(g.Likelihood, arrays),
	}
}

// Restore inverts OfNoise, given a GP of the kernel and the mean.
func (n *Noise) Restore(g gp.GP, arrays Arrays) gp.GP {
	perPoint := arrays.Vector("noise")
	g.Likelihood = n.Likelihood.restore(arrays)
	g.Noise = gp.Noise{
		Variance: n.Variance, Fixed: n.Fixed || n.Variance == 0 && !n.Unsaid && perPoint == nil,
		Lower: n.Lower, Upper: n.Upper, Prior: algebra.ParsePrior(n.Prior), PerPoint: perPoint,
	}
	return g
}

// Posterior is what a posterior adds to its prior, but for its arrays.
type Posterior struct {
	Method gp.Method `json:"method"`
	// Solver wrote the Settings, and all arrays that no other part names.
	Solver                string             `json:"solver"`
	Settings              map[string]float64 `json:"settings,omitempty"`
	Jitter                float64            `json:"jitter"`
	LogMarginalLikelihood *float64           `json:"log_marginal_likelihood,omitempty"`
	LowerBound            bool               `json:"lower_bound,omitempty"`
	Columns               []string           `json:"columns,omitempty"`
	Search                *Search            `json:"search,omitempty"`

	// Version 1 had these in place of Solver and Settings.
	Tolerance     float64 `json:"tolerance,omitempty"`
	MaxIterations int     `json:"max_iterations,omitempty"`
}

// Search is a gp.Search.
type Search struct {
	Converged   bool   `json:"converged"`
	Failure     string `json:"failure,omitempty"`
	Warning     string `json:"warning,omitempty"`
	Iterations  int    `json:"iterations"`
	Evaluations int    `json:"evaluations"`
}

// OfPosterior describes p, and adds its arrays to arrays.
func OfPosterior(p *gp.Posterior, arrays Arrays) *Posterior {
	maps.Copy(arrays, p.State.Arrays)
	arrays["points"], arrays["observations"], arrays["weights"] = p.Points, Row(p.Observations), Row(p.Weights)
	arrays["site_values"], arrays["site_variances"] = Row(p.Sites.Values), Row(p.Sites.Variances)
	r := &Posterior{
		Method: p.Method, Solver: p.State.Solver, Settings: p.State.Settings, Jitter: p.Jitter,
		LowerBound: p.IsLowerBound(), Columns: p.Columns, Search: (*Search)(p.Search),
	}
	if !math.IsNaN(p.LogMarginalLikelihood) {
		r.LogMarginalLikelihood = &p.LogMarginalLikelihood
	}
	return r
}

// Restore inverts OfPosterior.
func (r *Posterior) Restore(prior gp.GP, arrays Arrays) *gp.Posterior {
	p := &gp.Posterior{
		Prior: prior, Method: r.Method, Columns: r.Columns, Search: (*gp.Search)(r.Search),
		Points: arrays["points"], Observations: arrays.Vector("observations"), Weights: arrays.Vector("weights"),
		Sites:  gp.Sites{Values: arrays.Vector("site_values"), Variances: arrays.Vector("site_variances")},
		Jitter: r.Jitter, LogMarginalLikelihood: math.NaN(), State: gp.State{Solver: r.Solver, Settings: r.Settings, Arrays: maps.Clone(arrays)},
	}
	for _, name := range []string{"points", "observations", "weights", "noise", "exposure", "site_values", "site_variances"} {
		delete(p.State.Arrays, name)
	}
	if r.Solver == "" {
		r.migrate(&p.State)
	}
	if r.LogMarginalLikelihood != nil {
		p.LogMarginalLikelihood = *r.LogMarginalLikelihood
	}
	return p
}

// migrate fills in the state of a posterior of version 1.
func (r *Posterior) migrate(state *gp.State) {
	switch state.Solver = string(r.Method); {
	case r.Method == gp.ConjugateGradients:
		state.Settings = map[string]float64{"tolerance": cmp.Or(r.Tolerance, 1e-6), "max_iterations": float64(cmp.Or(r.MaxIterations, 1000))}
	case r.Method == gp.Exact && state.Arrays["factor"] != nil:
		state.Solver = "dense"
	case r.Method == gp.Exact:
		state.Solver = "low-rank"
	}
}
