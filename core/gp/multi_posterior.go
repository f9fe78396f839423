package gp

import (
	"context"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// MultiPosterior is a [Multi] given data. It is safe for concurrent use. Its results have a row
// for each point and a column for each output, in that output's own units.
type MultiPosterior struct {
	Prior Multi
	// Outputs are the posteriors of the fⱼ, before their scales and means. They share their
	// points and their factors.
	Outputs []*Posterior
	// These are as in [Posterior].
	Columns               []string
	LogMarginalLikelihood float64
	Search                *Search
}

// Err reports fields that do not fit together.
func (p *MultiPosterior) Err() (err error) {
	defer fault.Recover(&err)
	p.check()
	for _, output := range p.Outputs {
		output.open()
	}
	return nil
}

func (p *MultiPosterior) check() {
	if p == nil {
		fault.Raisef("expected a posterior, got nil")
	}
	if fault.Check(p.Prior.Err()); len(p.Outputs) == 0 || len(p.Outputs) != len(p.Prior.Scales) {
		fault.Raisef("a posterior must have a scale for each of its %d outputs, got %d", len(p.Outputs), len(p.Prior.Scales))
	}
}

// PredictMean returns the means of the latent functions at x.
func (p *MultiPosterior) PredictMean(ctx context.Context, x mat.Matrix) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	p.check()
	first := p.Outputs[0].open()
	points := fault.Must(pointsLike("x", x, p.Outputs[0].Points))
	if len(first.Form(ctx).Factors) == 0 {
		// This solver's predictions do not go through its weights.
		means := mat.NewDense(linalg.Rows(points), len(p.Outputs), nil)
		for j, output := range p.Outputs {
			means.SetCol(j, fault.Must(output.PredictMean(ctx, points)))
		}
		return p.Prior.meansOf(ctx, points, means), nil
	}
	weights := mat.NewDense(len(p.Outputs[0].Weights), len(p.Outputs), nil)
	for j, output := range p.Outputs {
		weights.SetCol(j, output.Weights)
	}
	return p.Prior.meansOf(ctx, points, fault.Must(first.smooth.MatVec(ctx, points, p.Outputs[0].Points, weights))), nil
}

// meansOf puts values of the fⱼ at x into the units of the outputs.
func (m Multi) meansOf(ctx context.Context, x, values *mat.Dense) *mat.Dense {
	mean := m.GP.meanAt(ctx, x)
	values.Apply(func(i, j int, f float64) float64 { return mean[i] + m.Offsets[j] + m.Scales[j]*f }, values)
	return values
}

// variancesOf does the same for the variances that the fⱼ share.
func (m Multi) variancesOf(shared []float64) *mat.Dense {
	variances := mat.NewDense(len(shared), len(m.Scales), nil)
	variances.Apply(func(i, j int, _ float64) float64 { return shared[i] * m.Scales[j] * m.Scales[j] }, variances)
	return variances
}

// Predict returns the means and variances of the latent functions at x.
func (p *MultiPosterior) Predict(ctx context.Context, x mat.Matrix) (mean, variance *mat.Dense, err error) {
	defer fault.Recover(&err)
	mean = fault.Must(p.PredictMean(ctx, x))
	_, shared, err := p.Outputs[0].Predict(ctx, x)
	fault.Check(err)
	return mean, p.Prior.variancesOf(shared), nil
}

// PredictJoint returns the means at n points, and the covariances of points i and k in row n·i + k.
func (p *MultiPosterior) PredictJoint(ctx context.Context, x mat.Matrix) (mean, covariances *mat.Dense, err error) {
	defer fault.Recover(&err)
	mean = fault.Must(p.PredictMean(ctx, x))
	n := float64(linalg.Rows(mean))
	solver.Reserve(n*n*float64(2*len(p.Outputs)+1), "the joint covariances of several outputs", "Use fewer points, or only their variances")
	_, shared, err := p.Outputs[0].PredictJoint(ctx, x)
	fault.Check(err)
	return mean, p.Prior.variancesOf(shared.RawMatrix().Data), nil
}

// Observations returns y, to rounding. It is an error with inducing points, whose posterior
// does not keep the data.
func (p *MultiPosterior) Observations(ctx context.Context) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	if fault.Check(p.Err()); p.Outputs[0].Observations == nil {
		fault.Raisef("a posterior with inducing points does not keep the data")
	}
	y := mat.NewDense(len(p.Outputs[0].Observations), len(p.Outputs), nil)
	for j, output := range p.Outputs {
		y.SetCol(j, output.Observations)
	}
	return p.Prior.meansOf(ctx, p.Outputs[0].Points, y), nil
}

// Predictive returns the distribution of new observations at x, as one list with the outputs of
// the first point, then those of the second, and so on. Known noise is scaled as the GP's is.
func (p *MultiPosterior) Predictive(ctx context.Context, x mat.Matrix, known NewObservations) (_ Predictive, err error) {
	defer fault.Recover(&err)
	mean := fault.Must(p.PredictMean(ctx, x))
	shared := fault.Must(p.Outputs[0].Predictive(ctx, x, known))
	noise := make([]float64, len(shared.mean))
	for i := range noise {
		noise[i] = shared.noise.At(i)
	}
	entries := func(a *mat.Dense) []float64 { return a.RawMatrix().Data }
	return Predictive{mean: entries(mean), variance: entries(p.Prior.variancesOf(shared.variance)), noise: entries(p.Prior.variancesOf(noise))}, nil
}

// LeaveOneOut is that of [Posterior], which leaves out all outputs of a point together.
func (p *MultiPosterior) LeaveOneOut(ctx context.Context) (mean, variance *mat.Dense, err error) {
	defer fault.Recover(&err)
	p.check()
	_, shared := p.Outputs[0].open().LeaveOneOut(ctx)
	mean = mat.NewDense(len(shared), len(p.Outputs), nil)
	mean.Apply(func(i, j int, _ float64) float64 {
		return p.Outputs[j].Observations[i] - shared[i]*p.Outputs[j].Weights[i]
	}, mean)
	return p.Prior.meansOf(ctx, p.Outputs[0].Points, mean), p.Prior.variancesOf(shared), nil
}

// Sample returns joint draws of the latent functions at x. Draw k of output j is column j·draws + k.
func (p *MultiPosterior) Sample(ctx context.Context, x mat.Matrix, draws int, seed uint64) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	mean := fault.Must(p.PredictMean(ctx, x))
	samples := fault.Must(p.Outputs[0].Sample(ctx, x, p.Prior.allDraws(draws), seed))
	for i, centre := range fault.Must(p.Outputs[0].PredictMean(ctx, x)) {
		floats.AddConst(-centre, samples.RawRowView(i))
	}
	return p.Prior.spread(mean, samples), nil
}

// Sample returns draws from the prior, laid out as those of [MultiPosterior.Sample] are. The model
// must have its offsets and scales.
func (m Multi) Sample(ctx context.Context, x mat.Matrix, draws int, seed uint64) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	if fault.Check(m.Err()); len(m.Scales) == 0 {
		fault.Raisef("sampling needs the offset and the scale of each output, got none")
	}
	samples := fault.Must(m.shared().Sample(ctx, x, m.allDraws(draws), seed))
	zeros := mat.NewDense(linalg.Rows(samples), len(m.Scales), nil)
	return m.spread(m.meansOf(ctx, fault.Must(pointsOf("x", x)), zeros), samples), nil
}

// allDraws counts those of all outputs. A number that is out of range stays so.
func (m Multi) allDraws(draws int) int { return min(draws, 1<<40/len(m.Scales)) * len(m.Scales) }

// spread scales draws that have a mean of zero, and moves them to the outputs' means.
func (m Multi) spread(mean, samples *mat.Dense) *mat.Dense {
	draws := linalg.Cols(samples) / len(m.Scales)
	samples.Apply(func(i, k int, f float64) float64 { return mean.At(i, k/draws) + m.Scales[k/draws]*f }, samples)
	return samples
}
