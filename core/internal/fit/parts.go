package fit

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
)

// isConditioned reports whether n is a posterior, whose parameters are settled.
func isConditioned(n *algebra.Node) bool {
	return n.Kind == algebra.Posterior || n.Kind == algebra.Subspace
}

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
	case n.Kind == algebra.Zero || isConditioned(n) || len(amplitudeArgs(n)) > 0:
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
		if role := n.Spec(k).Role; role == algebra.Period || role == algebra.Frequency {
			return false
		}
	}
	return n.Has(algebra.Stationary) && n.Kind != algebra.Zero && n.Kind != algebra.One && !isNoise(n)
}

// isNoise reports whether all of n is white noise.
func isNoise(n *algebra.Node) bool {
	switch {
	case n.Kind.Name == "Delta":
		return true
	case n.Kind == algebra.Selected || isConditioned(n) || n.Kind.Kids == 0:
		return false
	case isAdditive(n):
		return !slices.ContainsFunc(n.Kids(), func(kid *algebra.Node) bool { return !isNoise(kid) })
	}
	return slices.ContainsFunc(n.Kids(), isNoise)
}

// hasNoise reports whether some term of n is white noise.
func hasNoise(n *algebra.Node) bool {
	return n.Kind.Name == "Delta" || n.Kind != algebra.Selected && !isConditioned(n) && slices.ContainsFunc(n.Kids(), hasNoise)
}
