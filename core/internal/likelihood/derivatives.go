package likelihood

import (
	"context"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Model is a family with values for its parameters.
type Model struct {
	*Family
	Values []float64
}

// Terms holds the log density of each observation, and its derivatives by f.
type Terms struct {
	// Curvature is minus the second derivative.
	LogDensity, Slope, Curvature []float64
	// Precision is the curvature, lifted smoothly where that is not positive. Bound is the
	// family's, or the precision if it has none.
	Precision, Bound []float64
}

// programs compute from y and f. byParams has one for each parameter.
type programs struct {
	logDensity, terms, precisionSlope *tile.Runner
	byParams                          []*tile.Runner
}

// leastPrecision keeps a precision's inverse finite where the classes are far apart,
// or the rate is near 0. It suits an f that has no units.
const leastPrecision = 1e-9

// lift returns the curvature where that is above a tenth of the bound. Below, it goes
// on with the same slope along a hyperbola, which stays positive.
func lift(curvature, bound expr) expr {
	const knee = 0.1
	ratio, g := curvature.Div(bound), bound.Graph()
	return ratio.IfLess(g.Const(knee), bound.Times(knee*knee).Div(ratio.Poly(2*knee, -1)), curvature)
}

func compiledOnce(family *Family) func() *programs {
	return sync.OnceValue(func() *programs {
		g := formula.NewGraph()
		var params []formula.Param
		var values []expr
		for k, name := range family.Params {
			values = append(values, g.Input(formula.Fixed, 1))
			params = append(params, formula.Param{Input: values[k], Name: name})
		}
		y, latent := g.Input(formula.Rows, 1), g.Input(formula.Rows, 1)
		runner := func(outputs ...expr) *tile.Runner {
			for k, output := range outputs {
				outputs[k] = output.Spread(formula.Rows, 1)
			}
			return tile.NewRunner(formula.NewProgram(params, []expr{y, latent}, outputs...))
		}

		f := latent.Mark()
		logDensity := family.LogDensity(y, f, values)
		slope := logDensity.Derivative(f, 0, nil)
		curvature := slope.Derivative(f, 0, nil).Neg()
		precision := curvature.Max(g.Const(leastPrecision))
		bound := precision
		if family.Bound != nil {
			bound = family.Bound(y, f, values)
			precision = lift(curvature, bound)
		}
		p := &programs{
			logDensity: runner(logDensity), terms: runner(logDensity, slope, curvature, precision, bound),
			precisionSlope: runner(precision.Derivative(f, 0, nil)),
		}
		for _, value := range values {
			p.byParams = append(p.byParams, runner(logDensity.Derivative(value, 0, nil), slope.Derivative(value, 0, nil), precision.Derivative(value, 0, nil)))
		}
		return p
	})
}

// run returns the outputs of a runner. y has a value for each f, or one for all.
func (m Model) run(ctx context.Context, runner *tile.Runner, y, f []float64) (outputs [][]float64) {
	operands := []tile.Array{tile.Column(y), tile.Column(f)}
	for k := range runner.Program().Outputs {
		outputs = append(outputs, make([]float64, len(f)))
		operands = append(operands, tile.Column(outputs[k]))
	}
	fault.Check(runner.Run(ctx, m.Values, operands...))
	return outputs
}

// LogDensities returns log p(y | f) for each f.
func (m Model) LogDensities(ctx context.Context, y, f []float64) []float64 {
	return m.run(ctx, m.programs().logDensity, y, f)[0]
}

// Terms returns those of the observations y, at f.
func (m Model) Terms(ctx context.Context, y, f []float64) Terms {
	out := m.run(ctx, m.programs().terms, y, f)
	return Terms{out[0], out[1], out[2], out[3], out[4]}
}

// PrecisionSlope returns the derivative of each precision by its f.
func (m Model) PrecisionSlope(ctx context.Context, y, f []float64) []float64 {
	return m.run(ctx, m.programs().precisionSlope, y, f)[0]
}

// Gradient returns the derivatives by the Values of the sum, over the observations, of
// LogDensity + bySlope·Slope + byPrecision·Precision.
func (m Model) Gradient(ctx context.Context, y, f, bySlope, byPrecision []float64) (gradient []float64) {
	for _, runner := range m.programs().byParams {
		out := m.run(ctx, runner, y, f)
		gradient = append(gradient, floats.Sum(out[0])+floats.Dot(bySlope, out[1])+floats.Dot(byPrecision, out[2]))
	}
	return gradient
}
