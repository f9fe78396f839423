package fit

import (
	"math"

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

// startNoise sets the values of p so that the noise is a share of the variance of y.
func (f *Fit) startNoise(p *parameter, values []float64, share float64) {
	ofGroup := make([][]float64, len(values))
	for row, group := range p.groups {
		ofGroup[group] = append(ofGroup[group], f.residual[row])
	}
	for k := range values {
		variance := f.variance
		if len(ofGroup[k]) > 0 {
			if _, spread := meanAndSpread(ofGroup[k]); spread > 0 {
				variance = spread * spread
			}
		}
		values[k] = math.Pow(share*variance, 1/p.power())
	}
}
