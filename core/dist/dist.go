// Package dist holds the univariate distributions of the divergences in package loss.
//
// Each argument is a slice with a value for every element, or with one value
// for them all.
package dist

import (
	"context"

	"github.com/mercer-ml/mercer/core/internal/divergence"
	"github.com/mercer-ml/mercer/core/internal/family"
)

// Float is a precision to compute in.
type Float interface{ float32 | float64 }

// Family names a kind of distribution.
type Family = family.Name

// Distribution is one distribution for each of several elements.
type Distribution[T Float] struct {
	Family Family
	// Args are in the order of the function that made it.
	Args [][]T
	// Softplus says that the second argument is given as ρ, and stands for
	// log(1 + exp ρ), as in a Bayesian network. Only a posterior may set it.
	Softplus bool
}

func of[T Float](f Family, args ...[]T) Distribution[T] {
	return Distribution[T]{Family: f, Args: args}
}

// Normal has the density exp(−z²/2)/(√(2π)·scale), where z = (x − loc)/scale.
func Normal[T Float](loc, scale []T) Distribution[T] { return of(family.Normal, loc, scale) }

// Laplace has the density exp(−|z|)/(2·scale).
func Laplace[T Float](loc, scale []T) Distribution[T] { return of(family.Laplace, loc, scale) }

// Logistic has the density exp(−z)/((1 + exp(−z))²·scale).
func Logistic[T Float](loc, scale []T) Distribution[T] { return of(family.Logistic, loc, scale) }

// Cauchy has the density 1/(π·(1 + z²)·scale).
func Cauchy[T Float](loc, scale []T) Distribution[T] { return of(family.Cauchy, loc, scale) }

// Uniform has the density 1/scale, from loc to loc + scale.
func Uniform[T Float](loc, scale []T) Distribution[T] { return of(family.Uniform, loc, scale) }

// Lognormal is the distribution of loc + scale·exp(s·z), for a standard normal z.
func Lognormal[T Float](s, loc, scale []T) Distribution[T] {
	return of(family.Lognormal, s, loc, scale)
}

// ScaleMixture is weight·N(loc, scale²) + (1 − weight)·N(loc, narrowScale²).
// Draws have no derivative in the weight.
func ScaleMixture[T Float](loc, scale, narrowScale []T, weight T) Distribution[T] {
	return of(family.ScaleMixture, loc, scale, narrowScale, []T{weight})
}

// FromRho returns d with Softplus set.
func (d Distribution[T]) FromRho() Distribution[T] {
	d.Softplus = true
	return d
}

// LogProb sets dst to the log densities at x.
func (d Distribution[T]) LogProb(ctx context.Context, dst, x []T) error {
	return d.run(ctx, divergence.LogDensity, 0, dst, x)
}

// Sample sets dst to independent draws, which depend only on the seed.
func (d Distribution[T]) Sample(ctx context.Context, dst []T, seed uint64) error {
	return d.run(ctx, divergence.Draw, seed, dst)
}

func (d Distribution[T]) run(ctx context.Context, measure divergence.Measure, seed uint64, dst []T, more ...[]T) error {
	call := divergence.Slices[T]{
		Spec: divergence.Spec{Measure: measure, Posterior: d.Family, Softplus: d.Softplus},
		Args: append(d.Args[:len(d.Args):len(d.Args)], more...), Seed: seed, Samples: 1,
	}
	return call.Into(ctx, dst)
}
