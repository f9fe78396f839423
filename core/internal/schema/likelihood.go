package schema

import (
	"cmp"
	"math"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/algebra"
)

// Likelihood is a gp.ObservationModel. It goes with the array "exposure", if it has one.
type Likelihood struct {
	Family string  `json:"family"`
	Params []Param `json:"params,omitempty"`
	Column int     `json:"column,omitempty"`
}

// Param is a positive parameter, with the marks that Noise has. It was left unsaid if it has no Values.
type Param struct {
	Name   string    `json:"name"`
	Values []float64 `json:"values,omitempty"`
	Fixed  bool      `json:"fixed,omitempty"`
	Lower  float64   `json:"lower,omitempty"`
	Upper  float64   `json:"upper,omitempty"`
	Prior  string    `json:"prior,omitempty"`
}

// finiteOrZero writes an upper bound, since JSON has no infinity.
func finiteOrZero(upper float64) float64 {
	if math.IsInf(upper, 1) {
		return 0
	}
	return upper
}

func ofLikelihood(m gp.ObservationModel, arrays Arrays) *Likelihood {
	if m.Family == "" {
		return nil
	}
	l := &Likelihood{Family: m.Family, Column: m.Column}
	for _, p := range m.Params {
		l.Params = append(l.Params, Param{p.Name, p.Values, p.Fixed, max(p.Lower, 0), finiteOrZero(p.Upper), p.Prior.Token()})
	}
	arrays["exposure"] = Row(m.Exposure)
	return l
}

func (l *Likelihood) restore(arrays Arrays) (m gp.ObservationModel) {
	if l == nil {
		return m
	}
	m = gp.ObservationModel{Family: l.Family, Column: l.Column, Exposure: arrays.Vector("exposure")}
	for _, p := range l.Params {
		m.Params = append(m.Params, algebra.Param{
			Name: p.Name, Values: p.Values, Positive: true, Fixed: p.Fixed,
			Lower: p.Lower, Upper: cmp.Or(p.Upper, math.Inf(1)), Prior: algebra.ParsePrior(p.Prior),
		})
	}
	return m
}
