package gp

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/fit"
)

// A df that Fit supplies stays above leastDF, so that predictions have a variance. Beyond
// mostDF the noise is as good as Gaussian, and the likelihood would rise for ever.
const leastDF, mostDF = 2.1, 1e4

// latent returns rough values of f at the data, from which a fit takes its scales.
func (m ObservationModel) latent(d data) []float64 {
	if m.family() == nil {
		return d.y
	}
	latent := m.family().Latent(d.y)
	floats.Sub(latent, addLogExposure(make([]float64, len(latent)), m.Exposure))
	return latent
}

// toFit returns the parameters as package fit takes them.
func (m ObservationModel) toFit(d data) (params []fit.LikelihoodParam) {
	for k, param := range m.params() {
		p := fit.LikelihoodParam{Param: param, IsUnsaid: len(m.Params[k].Values) == 0}
		p.Positive = true
		switch p.Name {
		case "scale":
			p.NoisePower = 2
		case "df":
			if p.Upper = min(p.Upper, max(mostDF, p.Values[0])); p.IsUnsaid {
				p.Lower = max(p.Lower, leastDF)
			}
		case "noise":
			if p.NoisePower, p.Groups = 1, m.outputsOf(d.x); len(p.Values) == 1 {
				p.Values = slices.Repeat(p.Values, slices.Max(p.Groups)+1)
			}
		}
		params = append(params, p)
	}
	return params
}

// completed inverts toFit.
func (m ObservationModel) completed(params []fit.LikelihoodParam) ObservationModel {
	m.Params = nil
	for _, p := range params {
		m.Params = append(m.Params, p.Param)
	}
	return m
}
