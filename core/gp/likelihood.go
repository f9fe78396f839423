package gp

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/likelihood"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/kernel"
)

// ObservationModel is a likelihood p(y | f). Its zero value is Gaussian, with the GP's Noise.
// [Bernoulli], [Poisson] and [StudentT] are inferred by the Laplace approximation.
type ObservationModel struct {
	// Family is the name of the function that made it.
	Family string
	// Params are its parameters. One without Values was left unsaid: Fit supplies it, and
	// elsewhere it has a default.
	Params []kernel.Param
	// Exposure is that of Poisson: nil, one value for all points, or one for each.
	Exposure []float64
	// Column is that of NoisePerOutput.
	Column int
}

// Bernoulli gives y = 1 with probability 1/(1 + exp(−f)), and otherwise y = 0.
func Bernoulli() ObservationModel { return unsaid(likelihood.Bernoulli.Name) }

// Poisson gives a count with mean exposure·exp(f). The exposure is 1, or one given value for
// all points, or one for each.
func Poisson(exposure ...float64) ObservationModel {
	m := unsaid(likelihood.Poisson.Name)
	m.Exposure = exposure
	return m
}

// StudentT gives y = f + scale·t, where t has Student's distribution with df degrees of
// freedom. Its parameters are "scale" and "df", with the defaults 1 and 4.
func StudentT() ObservationModel { return unsaid(likelihood.StudentT.Name) }

// NoisePerOutput is Gaussian noise with a variance for each output of a [kernel.Coregion], whose
// number is in a column of x. Its parameter "noise" has one value for each output, or one
// that Fit starts all from. Inference is exact.
func NoisePerOutput(column int) ObservationModel {
	m := unsaid(noisePerOutput)
	m.Column = column
	return m
}

const noisePerOutput = "NoisePerOutput"

// defaults has the value of each parameter that was left unsaid.
var defaults = map[string]float64{"scale": 1, "df": 4, "noise": 0}

func unsaid(family string) ObservationModel {
	m := ObservationModel{Family: family}
	for _, name := range m.names() {
		m.Params = append(m.Params, kernel.Param{Name: name, Positive: true, Upper: math.Inf(1)})
	}
	return m
}

// With returns m with values for the named parameter, which Fit starts from. To hold or bound
// it, or to give it a prior, change the result's Params.
func (m ObservationModel) With(name string, values ...float64) ObservationModel {
	m.Params = slices.Clone(m.Params)
	if k := slices.Index(m.names(), name); k >= 0 && k < len(m.Params) {
		m.Params[k].Values = values
	} else {
		// Err reports it.
		m.Params = append(m.Params, kernel.Param{Name: name, Values: values})
	}
	return m
}

// family is nil if the noise is Gaussian.
func (m ObservationModel) family() *likelihood.Family { return likelihood.Named(m.Family) }

func (m ObservationModel) names() []string {
	if family := m.family(); family != nil {
		return family.Params
	} else if m.Family == noisePerOutput {
		return []string{"noise"}
	}
	return nil
}

// params returns a copy of Params, with the defaults filled in.
func (m ObservationModel) params() []kernel.Param {
	params := slices.Clone(m.Params)
	for k, param := range params {
		if params[k].Values = slices.Clone(param.Values); len(param.Values) == 0 {
			params[k].Values = []float64{defaults[param.Name]}
		}
	}
	return params
}

func (m ObservationModel) withValues(values []float64) ObservationModel {
	m.Params = m.params()
	for _, param := range m.Params {
		values = values[copy(param.Values, values):]
	}
	return m
}

func (m ObservationModel) model() likelihood.Model {
	return likelihood.Model{Family: m.family(), Values: valuesOf(m.params())}
}

func (m ObservationModel) check(noise Noise) error {
	var names []string
	for _, param := range m.Params {
		names = append(names, param.Name)
	}
	switch {
	case m.Family != "" && m.Family != noisePerOutput && m.family() == nil:
		return fmt.Errorf("the likelihood must be Bernoulli, Poisson, StudentT or NoisePerOutput, got %q", m.Family)
	case !slices.Equal(names, m.names()):
		return fmt.Errorf("the likelihood %s must have the parameters %q, got %q", m.Family, m.names(), names)
	case m.Family != "" && (noise.Variance != 0 || noise.PerPoint != nil):
		return fmt.Errorf("the likelihood %s takes the place of noise, so leave that out: for white noise within f, add Delta() to the kernel", m.Family)
	case m.Exposure != nil && m.family() != likelihood.Poisson:
		return fmt.Errorf("an exposure needs the likelihood Poisson, got %s", cmp.Or(m.Family, "Gaussian noise"))
	}
	for _, param := range m.Params {
		domain := formula.Positive
		if m.Family == noisePerOutput {
			domain = formula.Nonnegative
		} else if len(param.Values) > 1 {
			return fmt.Errorf("%s must be one number, got %d", param.Name, len(param.Values))
		}
		if err := cmp.Or(domain.Check(param.Name, param.Values), param.Prior.Check(param.Name, max(len(param.Values), 1))); err != nil {
			return err
		}
		if i := slices.IndexFunc(param.Values, func(v float64) bool { return v < param.Lower || v > param.Upper }); i >= 0 {
			return fmt.Errorf("%s must be within its bounds (%v, %v), got %v", param.Name, param.Lower, param.Upper, param.Values[i])
		}
	}
	return checkExposure(m.Exposure, len(m.Exposure))
}

func checkExposure(exposure []float64, points int) error {
	if len(exposure) > 1 && len(exposure) != points {
		return fmt.Errorf("exposure must be one value, or one for each of the %d points, got %d", points, len(exposure))
	}
	if i := slices.IndexFunc(exposure, func(v float64) bool { return !(v > 0 && v <= math.MaxFloat64) }); i >= 0 {
		return fmt.Errorf("exposure must be finite and positive, got %v in row %d", exposure[i], i)
	}
	return nil
}

// checkData refuses observations that m cannot give.
func (m ObservationModel) checkData(d data) (err error) {
	defer fault.Recover(&err)
	if m.Family == noisePerOutput {
		m.outputsOf(d.x)
	} else if family := m.family(); family != nil {
		return cmp.Or(checkExposure(m.Exposure, len(d.y)), family.Check(d.y))
	}
	return nil
}

// addLogExposure adds its logarithm to each value of f.
func addLogExposure(f, exposure []float64) []float64 {
	for i := 0; i < len(f) && len(exposure) > 0; i++ {
		f[i] += math.Log(exposure[min(i, len(exposure)-1)])
	}
	return f
}

// outputsOf returns the number of the output of each point, for NoisePerOutput.
func (m ObservationModel) outputsOf(x *mat.Dense) []int {
	n, width := x.Dims()
	if m.Column < -width || m.Column >= width {
		fault.Raisef("the column of output numbers must be from 0 to %d, got %d", width-1, m.Column)
	}
	const mostOutputs = 1000
	outputs, count := make([]int, n), len(m.Params[0].Values)
	if count <= 1 {
		count = mostOutputs
	}
	for i := range outputs {
		label := x.At(i, (m.Column+width)%width)
		if outputs[i] = int(math.Round(label)); !(label > -0.5 && outputs[i] < count && math.Abs(label-float64(outputs[i])) < 1e-3) {
			fault.Raisef("column %d of x must hold output numbers from 0 to %d, got %v in row %d", m.Column, count-1, label, i)
		}
	}
	return outputs
}

// noiseAt returns the variance of the Gaussian noise at the points x: one for all, or one for each.
func (g GP) noiseAt(x *mat.Dense) []float64 {
	if g.Likelihood.Family == noisePerOutput {
		variances, noise := g.Likelihood.params()[0].Values, make([]float64, linalg.Rows(x))
		for i, output := range g.Likelihood.outputsOf(x) {
			noise[i] = variances[min(output, len(variances)-1)]
		}
		return noise
	}
	if g.Noise.PerPoint != nil {
		return g.Noise.PerPoint
	}
	return []float64{g.Noise.Variance}
}

// noiseParams returns the parameters that follow those of the kernel and the mean.
func (g GP) noiseParams() []kernel.Param {
	if g.Likelihood.Family != "" || g.Noise.PerPoint != nil {
		return g.Likelihood.params()
	}
	return []kernel.Param{g.Noise.param()}
}

// noiseGradient turns the derivatives by what noiseAt gives into those by the values of
// noiseParams. It leaves zeros for those of a likelihood that is not Gaussian.
func (g GP) noiseGradient(x *mat.Dense, byNoise []float64) []float64 {
	gradient := make([]float64, len(valuesOf(g.noiseParams())))
	if len(gradient) == 0 || g.Likelihood.family() != nil {
		return gradient
	}
	outputs := make([]int, len(byNoise))
	if len(gradient) > 1 {
		outputs = g.Likelihood.outputsOf(x)
	}
	for i, derivative := range byNoise {
		gradient[outputs[i]] += derivative
	}
	return gradient
}
