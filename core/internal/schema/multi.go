package schema

import (
	"fmt"
	"maps"
	"math"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/fault"
)

// Model returns the GP, the model of several outputs, or the posterior of either, that some
// parts describe. posterior may be nil.
func Model(prior gp.GP, noise *Noise, posterior *Posterior, arrays Arrays) interface{ Err() error } {
	multi, isMulti := gp.Multi{GP: prior, Offsets: noise.Offsets, Scales: noise.Scales}, len(noise.Offsets)+len(noise.Scales) > 0
	switch {
	case isMulti && posterior != nil:
		return posterior.restoreMulti(multi, arrays)
	case isMulti:
		return multi
	case posterior != nil:
		return posterior.Restore(prior, arrays)
	}
	return prior
}

// ownName is the name of an array in which an output differs from the first.
func ownName(name string, output int) string { return fmt.Sprintf("%s/%d", name, output) }

// OfMultiPosterior describes p as its first output, with the weights and the observations of all
// outputs end to end, and with those of the solver's arrays that differ between them.
func OfMultiPosterior(p *gp.MultiPosterior, arrays Arrays) *Posterior {
	all := *p.Outputs[0]
	all.Columns, all.Search, all.LogMarginalLikelihood = p.Columns, p.Search, p.LogMarginalLikelihood
	all.Weights, all.Observations = nil, nil
	for j, output := range p.Outputs {
		all.Weights, all.Observations = append(all.Weights, output.Weights...), append(all.Observations, output.Observations...)
		for name, array := range output.State.Arrays {
			if shared := all.State.Arrays[name]; array != shared && !mat.Equal(array, shared) {
				arrays[ownName(name, j)] = array
			}
		}
	}
	return OfPosterior(&all, arrays)
}

func (r *Posterior) restoreMulti(prior gp.Multi, arrays Arrays) *gp.MultiPosterior {
	fault.Check(prior.Err())
	all, count := r.Restore(gp.GP{Kernel: prior.GP.Kernel, Noise: prior.GP.Noise}, arrays), len(prior.Scales)
	n := len(all.Weights) / count
	if n*count != len(all.Weights) || n == 0 || all.Observations != nil && len(all.Observations) != n*count {
		fault.Raisef("a posterior must have as many weights and observations for each of its %d outputs, got %d and %d in all", count, len(all.Weights), len(all.Observations))
	}
	shared := maps.Clone(all.State.Arrays)
	maps.DeleteFunc(shared, func(name string, _ *mat.Dense) bool { return strings.Contains(name, "/") })
	p := &gp.MultiPosterior{Prior: prior, Columns: all.Columns, LogMarginalLikelihood: all.LogMarginalLikelihood, Search: all.Search}
	for j := range count {
		output := *all
		output.Search, output.LogMarginalLikelihood = nil, math.NaN()
		if output.Weights = all.Weights[j*n:][:n]; all.Observations != nil {
			output.Observations = all.Observations[j*n:][:n]
		}
		output.State.Arrays = maps.Clone(shared)
		for name := range shared {
			if own := arrays[ownName(name, j)]; own != nil {
				output.State.Arrays[name] = own
			}
		}
		p.Outputs = append(p.Outputs, &output)
	}
	return p
}
