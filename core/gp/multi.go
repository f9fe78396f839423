package gp

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Multi is a model of several outputs at the same points, one in each column of y. Output j is
// Mean(x) + Offsets[j] + Scales[j]·(fⱼ(x) + εⱼ), where the fⱼ ~ GP(0, Kernel) and the noises εⱼ
// are independent. So all outputs share one factorisation.
type Multi struct {
	GP GP
	// Offsets and Scales are both nil, for zeros and ones, or have a value for each output.
	Offsets, Scales []float64
}

// Err reports what is wrong with the model.
func (m Multi) Err() error {
	if m.GP.Likelihood.Family != "" {
		return fmt.Errorf("the likelihood %s needs y with one column: fit each column on its own", m.GP.Likelihood.Family)
	}
	if len(m.Offsets) != len(m.Scales) {
		return fmt.Errorf("each output must have an offset and a scale, got %d and %d", len(m.Offsets), len(m.Scales))
	}
	return cmp.Or(m.GP.Err(), formula.Finite.Check("offsets", m.Offsets), formula.Positive.Check("scales", m.Scales))
}

// prepare checks the arguments of a call, and fills in m's offsets and scales. The data have
// the outputs as they came.
func (m *Multi) prepare(ctx context.Context, x, y mat.Matrix, options *Options) (data, Options) {
	fault.Check(m.Err())
	rows := mat.DenseCopyOf(fault.Must(pointsOf("y", y)).T())
	d, o, err := m.GP.prepare(ctx, x, rows.RawRowView(0), options)
	if fault.Check(err); o.Blocks != nil {
		fault.Raisef("y must have one column when the data come in blocks, got %d", linalg.Rows(rows))
	}
	count := linalg.Rows(rows)
	if m.Scales == nil {
		m.Offsets, m.Scales = make([]float64, count), slices.Repeat([]float64{1}, count)
	} else if len(m.Scales) != count {
		fault.Raisef("y must have a column for each of the model's %d outputs, got %d", len(m.Scales), count)
	}
	d.outputs = &outputs{rows: rows}
	return d, o
}

// standardized returns the data of the fⱼ + εⱼ.
func (m Multi) standardized(ctx context.Context, d data) data {
	mean, rows := m.GP.meanAt(ctx, d.x), new(mat.Dense)
	rows.Apply(func(j, i int, y float64) float64 { return (y - m.Offsets[j] - mean[i]) / m.Scales[j] }, d.outputs.rows)
	return data{x: d.x, y: rows.RawRowView(0), outputs: &outputs{rows: rows}}
}

// shared returns the GP of each fⱼ + εⱼ.
func (m Multi) shared() GP {
	return GP{Kernel: m.GP.Kernel, Mean: kernel.ZeroMean(), Noise: m.GP.Noise}
}

// logJacobian is what the scales add to the log density of n points.
func (m Multi) logJacobian(n int) (sum float64) {
	for _, scale := range m.Scales {
		sum -= float64(n) * math.Log(scale)
	}
	return sum
}

// LogMarginalLikelihood is that of [GP], summed over the outputs.
func (m Multi) LogMarginalLikelihood(ctx context.Context, x, y mat.Matrix, options *Options) (Likelihood, error) {
	return m.likelihood(ctx, x, y, options, false)
}

// Gradient returns that with its derivatives by the GP's Values.
func (m Multi) Gradient(ctx context.Context, x, y mat.Matrix, options *Options) (Likelihood, error) {
	return m.likelihood(ctx, x, y, options, true)
}

func (m Multi) likelihood(ctx context.Context, x, y mat.Matrix, options *Options, wantsGradient bool) (_ Likelihood, err error) {
	defer fault.Recover(&err)
	d, o := m.prepare(ctx, x, y, options)
	d = m.standardized(ctx, d)
	d.outputs.scales = m.Scales
	l := fault.Must(m.GP.inference(ctx, d, o)).ofOutputs(ctx, m.GP, wantsGradient)
	l.Value += m.logJacobian(len(d.y))
	return l.Likelihood, nil
}

// Condition returns the posterior given the observations y at x, with the model as it is.
func (m Multi) Condition(ctx context.Context, x, y mat.Matrix, options *Options) (_ *MultiPosterior, err error) {
	defer fault.Recover(&err)
	d, o := m.prepare(ctx, x, y, options)
	return m.condition(ctx, fault.Must(m.GP.inference(ctx, d, o)), d), nil
}

func (m Multi) condition(ctx context.Context, in inference, d data) *MultiPosterior {
	m.Offsets, m.Scales, m.GP.Noise.PerPoint = slices.Clone(m.Offsets), slices.Clone(m.Scales), slices.Clone(m.GP.Noise.PerPoint)
	g, rows := m.shared(), m.standardized(ctx, d).outputs.rows
	states := solver.NewCovariance(in.method, in.solver, in.problem(ctx, g).Problem).ConditionEach(ctx, rows)
	p, first := &MultiPosterior{Prior: m, LogMarginalLikelihood: m.logJacobian(len(d.y))}, g.posterior(in.method, states[0], in.data)
	for j, state := range states {
		output := *first
		output.Weights, output.State.Arrays, output.LogMarginalLikelihood = state.Weights, state.Arrays, state.Value
		if output.Observations != nil {
			output.Observations = rows.RawRowView(j)
		}
		p.Outputs, p.LogMarginalLikelihood = append(p.Outputs, &output), p.LogMarginalLikelihood+state.Value
	}
	return p
}

// Fit is that of [GP], for the kernel and the noise that the outputs share. It also finds the
// likeliest offsets, unless the GP has a mean, and the likeliest scales, unless its noise is known.
func (m Multi) Fit(ctx context.Context, x, y mat.Matrix, options *Options) (_ *MultiPosterior, err error) {
	defer fault.Recover(&err)
	m.Offsets, m.Scales = nil, nil
	d, o := m.prepare(ctx, x, y, options)
	if slices.ContainsFunc(m.GP.Mean.Params(), func(p kernel.Param) bool { return !p.Fixed }) {
		fault.Raisef("a mean that is fitted needs y with one column, got %d: fix the mean, or leave it out to give each output its own", len(m.Scales))
	}
	noise := m.GP.Noise
	fitsOffsets, fitsScales := m.GP.Mean == (kernel.Mean{}), noise.PerPoint == nil && !(noise.Fixed && noise.Variance > 0)
	varying := m.measure(m.standardized(ctx, d).outputs.rows, fitsOffsets, fitsScales)

	rows := linalg.PickRows(m.standardized(ctx, d).outputs.rows, varying)
	searched := data{x: d.x, y: rows.RawRowView(0), outputs: &outputs{rows: rows, fitsOffsets: fitsOffsets, fitsScales: fitsScales}}
	g, in, report := m.shared().search(ctx, searched, o)
	best := in.ofOutputs(ctx, g, false)
	for k, j := range varying {
		m.Offsets[j] += m.Scales[j] * best.offsets[k]
		m.Scales[j] *= best.scales[k]
	}
	m.GP.Kernel, m.GP.Noise = g.Kernel, g.Noise
	p := m.condition(ctx, in, d)
	// The model is of use if it explains any output.
	for _, j := range varying {
		searched.y = m.standardized(ctx, d).outputs.rows.RawRowView(j)
		if p.Search = p.Outputs[j].searched(ctx, searched, o, report); p.Search.Warning == "" {
			break
		}
	}
	return p, nil
}

// measure sets the offsets and the scales from the rows' means and spreads. It returns the rows
// to fit: one that does not vary has no likeliest scale, and keeps one at the level of rounding.
func (m Multi) measure(rows *mat.Dense, setsOffsets, setsScales bool) (varying []int) {
	for j := range m.Scales {
		row, n := rows.RawRowView(j), float64(linalg.Cols(rows))
		if setsOffsets {
			m.Offsets[j] = row[0]
			floats.AddConst(-m.Offsets[j], row)
			centre := floats.Sum(row) / n
			m.Offsets[j] += centre
			floats.AddConst(-centre, row)
		}
		spread, rounding := floats.Norm(row, 2)/math.Sqrt(n), 0x1p-51*cmp.Or(math.Abs(m.Offsets[j]), 0x1p-400)
		if setsScales {
			m.Scales[j] = max(spread, rounding)
		}
		if spread > rounding || !setsScales {
			varying = append(varying, j)
		}
	}
	if varying == nil {
		return []int{0}
	}
	return varying
}

// outputs are several columns of y, less their means, as rows.
type outputs struct {
	rows *mat.Dense
	// scales, if not nil, are what the rows have been divided by.
	scales []float64
	// These ask for the likelihood at the best offsets, and at the best scales whose product is 1.
	fitsOffsets, fitsScales bool
}

// subset returns the outputs at some points.
func (o *outputs) subset(points []int) *outputs {
	if o == nil {
		return nil
	}
	picked := *o
	picked.rows = mat.DenseCopyOf(linalg.PickRows(mat.DenseCopyOf(o.rows.T()), points).T())
	return &picked
}

// profile is the likelihood of outputs, with the offsets and scales at which it was taken.
type profile struct {
	Likelihood
	offsets, scales []float64
}

// ofOutputs returns the likelihood of the bound outputs. The best offsets and scales have closed
// forms, and since they are the best, the gradient may take them for constants.
func (in inference) ofOutputs(ctx context.Context, g GP, wantsGradient bool) profile {
	count, n := in.outputs.rows.Dims()
	p := g.problem(ctx, in.data)
	c, residuals := solver.NewCovariance(in.method, in.solver, p.Problem), mat.DenseCopyOf(in.outputs.rows)
	weights := c.Solve(ctx, residuals)
	l := profile{offsets: make([]float64, count), scales: slices.Repeat([]float64{1}, count)}
	if in.outputs.fitsOffsets {
		ofOnes := c.Solve(ctx, linalg.AsRow(slices.Repeat([]float64{1}, n))).RawRowView(0)
		for j := range count {
			l.offsets[j] = floats.Sum(weights.RawRowView(j)) / floats.Sum(ofOnes)
			floats.AddConst(-l.offsets[j], residuals.RawRowView(j))
			floats.AddScaled(weights.RawRowView(j), -l.offsets[j], ofOnes)
		}
	}
	squares, meanLog := make([]float64, count), 0.0
	for j := range squares {
		// An output may be constant on a subset.
		squares[j] = max(floats.Dot(residuals.RawRowView(j), weights.RawRowView(j)), 0x1p-100)
		meanLog += math.Log(squares[j]) / float64(count)
	}
	precisions := make([]float64, count)
	for j := range squares {
		if in.outputs.fitsScales {
			l.scales[j] = math.Sqrt(squares[j] / math.Exp(meanLog))
		}
		precisions[j] = 1 / (l.scales[j] * l.scales[j])
	}
	atZero := c.AtZero(ctx)
	l.Value, l.LowerBound, l.Jitter = float64(count)*atZero.Value-floats.Dot(precisions, squares)/2, in.method.LowerBound, atZero.Jitter
	if !wantsGradient {
		return l
	}
	gradient := c.Gradient(ctx, float64(count), residuals, weights, precisions)
	gradient.Residual = make([]float64, n)
	for j, scale := range in.outputs.scales {
		floats.AddScaled(gradient.Residual, -1/scale, weights.RawRowView(j))
	}
	l.Gradient = p.byValues(ctx, gradient)
	return l
}
