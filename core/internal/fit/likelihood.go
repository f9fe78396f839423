package fit

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
)

// LikelihoodParam is a positive parameter of a likelihood.
type LikelihoodParam struct {
	algebra.Param
	// IsUnsaid leaves it to the fit, for which its values are a default.
	IsUnsaid bool
	// NoisePower, if it is not 0, is the power of it that is like a variance of noise.
	NoisePower float64
	// Groups, if it is not nil, says which of its values each row has.
	Groups []int
}

// measureGroups finds the variance of y among the rows of each value of a noise.
func (f *Fit) measureGroups() {
	for i := range f.params {
		p := &f.params[i]
		if !p.isNoise {
			continue
		}
		ofGroup := make([][]float64, len(p.Values))
		for row, group := range p.groups {
			ofGroup[group] = append(ofGroup[group], f.residual[row])
		}
		p.variances = slices.Repeat([]float64{f.variance}, len(p.Values))
		for k, y := range ofGroup {
			if len(y) == 0 {
				continue
			}
			if _, spread := meanAndSpread(y); spread > 0 {
				p.variances[k] = spread * spread
			}
		}
	}
}

// noiseAt returns the value k of a noise at which it is a share of the variance of its y.
func (p *parameter) noiseAt(k int, share float64) float64 {
	return math.Pow(share*p.variances[k], 1/p.power())
}
