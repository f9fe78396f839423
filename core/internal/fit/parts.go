package fit

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// amplitudeArgs lists the arguments that n itself is proportional to some power of.
func amplitudeArgs(n *algebra.Node) (found []int) {
	for k := range n.Args {
		if n.Spec(k).Role.Power() != 0 {
			found = append(found, k)
		}
	}
	return found
}

// hasAmplitude reports whether every term of n has an amplitude, fixed or not.
func hasAmplitude(n *algebra.Node) bool {
	switch {
	case n.Kind == algebra.Zero || n.IsConditioned() || len(amplitudeArgs(n)) > 0:
		return true
	case n.Kind == algebra.Product:
		return slices.ContainsFunc(n.Operands(algebra.Product), hasAmplitude)
	}
	return n.Kind.Kids > 0 && !slices.ContainsFunc(n.Kids(), func(kid *algebra.Node) bool { return !hasAmplitude(kid) })
}

// isAdditive reports whether the operands of n are terms, as those of a sum or a change point are.
func isAdditive(n *algebra.Node) bool { return n.Kind.Kids > 1 && n.Kind != algebra.Product }

// hasTerms reports whether n has several terms, perhaps within products or transformations.
func hasTerms(n *algebra.Node) bool { return isAdditive(n) || slices.ContainsFunc(n.Kids(), hasTerms) }

// needsLength reports whether n is a stationary leaf that varies on a scale of 1.
func needsLength(n *algebra.Node) bool {
	for k := range n.Args {
		if role := n.Spec(k).Role; role == algebra.Period || role == algebra.Frequency || role == algebra.AngularFrequency {
			return false
		}
	}
	return n.Has(algebra.Stationary) && n.Kind != algebra.Zero && n.Kind != algebra.One && !isNoise(n)
}

// isNoise reports whether all of n is white noise.
func isNoise(n *algebra.Node) bool {
	smooth, white := solver.SplitNoise(kernel.Kernel(evaluate.Of(n)))
	return smooth.IsZero() && !white.IsZero()
}

// hasNoise reports whether some of n is white noise.
func hasNoise(n *algebra.Node) bool {
	_, white := solver.SplitNoise(kernel.Kernel(evaluate.Of(n)))
	return !white.IsZero()
}
