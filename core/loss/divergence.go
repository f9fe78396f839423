package loss

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/internal/divergence"
	"github.com/mercer-ml/mercer/core/internal/family"
)

// Divergence compares a posterior Q with a prior P, element by element.
type Divergence[T dist.Float] struct {
	// Mean averages over the elements, which are otherwise summed.
	Mean bool
	// Seed fixes the draws of a sampled divergence, on any number of threads.
	// Change it for each step of training.
	Seed uint64

	measure divergence.Measure
	alpha   float64
	samples int
}

// GaussianKL is KL(Q ‖ P) = log(σ₁/σ₀) + (σ₀² + (μ₀ − μ₁)²)/(2σ₁²) − ½, for
// Q = N(μ₀, σ₀²) and P = N(μ₁, σ₁²).
func GaussianKL[T dist.Float]() Divergence[T] {
	return Divergence[T]{measure: divergence.GaussianKL, samples: 1}
}

// GeometricJS is (1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M ∝ Qᵅ·P¹⁻ᵅ, for
// Gaussians and 0 ≤ α ≤ 1.
func GeometricJS[T dist.Float](alpha float64) Divergence[T] {
	return Divergence[T]{measure: divergence.GeometricJS, alpha: alpha, samples: 1}
}

// SampledKL estimates KL(Q ‖ P) by the mean of log q − log p over draws from Q.
// Gradients pass through the draws, and memory does not grow with their number.
func SampledKL[T dist.Float](samples int) Divergence[T] {
	return Divergence[T]{measure: divergence.SampledKL, samples: samples}
}

// GeneralizedJS estimates (1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where
// M = α·Q + (1 − α)·P and 0 ≤ α ≤ 1, as SampledKL does.
func GeneralizedJS[T dist.Float](alpha float64, samples int) Divergence[T] {
	return Divergence[T]{measure: divergence.GeneralizedJS, alpha: alpha, samples: samples}
}

// Value returns the divergence.
func (d Divergence[T]) Value(ctx context.Context, posterior, prior dist.Distribution[T]) (float64, error) {
	return d.Gradient(ctx, nil, nil, posterior, prior)
}

// Each sets dst to the divergence of each element.
func (d Divergence[T]) Each(ctx context.Context, dst []T, posterior, prior dist.Distribution[T]) error {
	call, err := d.call(posterior, prior)
	if err != nil {
		return err
	}
	return call.Into(ctx, dst)
}

// Gradient returns the divergence, and finds its gradients in the same pass.
// byPosterior and byPrior hold a slice for the gradient of each argument, as
// long as that argument. Those that are nil or missing are not computed.
func (d Divergence[T]) Gradient(
	ctx context.Context, byPosterior, byPrior [][]T, posterior, prior dist.Distribution[T],
) (float64, error) {
	call, err := d.call(posterior, prior)
	if err != nil {
		return 0, err
	}
	if len(byPosterior) > len(posterior.Args) || len(byPrior) > len(prior.Args) {
		return 0, fmt.Errorf("expected at most %d and %d gradients, got %d and %d",
			len(posterior.Args), len(prior.Args), len(byPosterior), len(byPrior))
	}
	call.Grads = slices.Concat(byPosterior, make([][]T, len(posterior.Args)-len(byPosterior)), byPrior)
	return call.Sum(ctx)
}

func (d Divergence[T]) call(q, p dist.Distribution[T]) (call divergence.Slices[T], err error) {
	switch {
	case d.measure == "":
		err = errors.New("a Divergence must come from a function of package loss, got the zero value")
	case p.Softplus:
		err = errors.New("only the posterior may be given by ρ, got a prior with Softplus")
	case p.Family == "" || !d.measure.Sampled() && (q.Family != family.Normal || p.Family != family.Normal):
		err = fmt.Errorf("%s cannot compare the families %q and %q", d.measure, q.Family, p.Family)
	}
	return divergence.Slices[T]{
		Spec: divergence.Spec{Measure: d.measure, Posterior: q.Family, Prior: p.Family, Softplus: q.Softplus},
		Args: slices.Concat(q.Args, p.Args), Alpha: d.alpha, Samples: d.samples, Seed: d.Seed, Mean: d.Mean,
	}, err
}
