package gp_test

import (
	"bytes"
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/persist"
)

// conformer is a solver, with a problem on which it is exact.
type conformer struct {
	// solver is the name that its posteriors must have in their State.
	solver string
	// terms add up to the kernel, on points of this width.
	terms []kernel.Kernel
	width int
	// options returns those that select the solver for the training points x.
	options func(x *mat.Dense) *gp.Options
	// These name what the solver does not offer.
	noLikelihood, noLeaveOneOut bool
}

func method(m gp.Method) func(*mat.Dense) *gp.Options {
	return func(*mat.Dense) *gp.Options { return &gp.Options{Method: m, Tolerance: 1e-11} }
}

var rough = []kernel.Kernel{kernel.Matern32().Stretch(0.8, 1.7).Scale(2), kernel.Matern52().Stretch(0.9).Scale(0.5)}

// conformers has a row for every solver.
var conformers = []conformer{
	{solver: "dense", terms: rough, width: 2, options: method(gp.Exact)},
	{solver: "dense", terms: []kernel.Kernel{kernel.Linear().Stretch(0.1).Scale(3), rough[1]}, width: 2, options: method(gp.Dense)},
	{solver: "low-rank", terms: []kernel.Kernel{kernel.Linear().Scale(0.5), kernel.Constant(2)}, width: 2, options: method(gp.Exact)},
	{solver: "state-space", terms: []kernel.Kernel{rough[1], kernel.SHO(3, 2).Mul(kernel.Matern12()).Scale(2)}, width: 1, options: method(gp.Exact)},
	{solver: "state-space", terms: []kernel.Kernel{kernel.Linear().Stretch(0.1).Scale(30), rough[1]}, width: 1, options: method(gp.StateSpace)},
	{solver: "cg", terms: rough, width: 2, options: method(gp.ConjugateGradients), noLikelihood: true},
	{
		solver: "inducing", terms: rough, width: 2, noLeaveOneOut: true,
		options: func(x *mat.Dense) *gp.Options { return &gp.Options{Method: gp.Inducing, Inducing: x} },
	},
	// Only the last point lacks a neighbour, and that is many lengths away. With one more, package dense would take over.
	{
		solver: "vecchia", terms: []kernel.Kernel{kernel.Matern32().Stretch(0.3, 0.4).Scale(2), kernel.EQ().Stretch(0.3).Scale(0.5)}, width: 2,
		options: func(*mat.Dense) *gp.Options { return &gp.Options{Method: gp.Vecchia, Neighbors: conformerPoints - 2} },
	},
}

const conformerPoints, conformerTolerance = 40, 1e-8

// trial is a conformer with data, new points, a GP and its posterior.
type trial struct {
	conformer
	x, at   *mat.Dense
	y       []float64
	g       gp.GP
	options *gp.Options
	post    *gp.Posterior
}

func TestSolversConform(t *testing.T) {
	checks := map[string]func(trial, *testing.T){
		"predictions": trial.predictions, "likelihood": trial.likelihood, "leave-one-out": trial.leaveOneOut,
		"components": trial.components, "samples": trial.samples, "white noise": trial.whiteNoise,
		"files": trial.files, "cancelling": trial.cancelling,
	}
	noises := map[string]gp.Noise{"one noise": {Variance: 0.05}, "noise for each point": {PerPoint: floats.Span(make([]float64, conformerPoints), 0.02, 0.2)}}
	for _, c := range conformers {
		for noiseName, noise := range noises {
			tr := trial{conformer: c, g: gp.GP{Mean: kernel.ConstantMean(0.4), Noise: noise}}
			tr.x, tr.y = observations(conformerPoints, c.width)
			tr.at, _ = observations(5, c.width)
			// One new point is a training point.
			tr.at.SetRow(0, tr.x.RawRowView(3))
			for _, term := range c.terms {
				tr.g.Kernel = tr.g.Kernel.Add(term)
			}
			tr.options = c.options(tr.x)
			tr.post = must(tr.g.Condition(t.Context(), tr.x, tr.y, tr.options))
			require.Equal(t, c.solver, tr.post.State.Solver)
			for name, check := range checks {
				t.Run(c.solver+"/"+noiseName+"/"+name, func(t *testing.T) { check(tr, t) })
			}
		}
	}
}

func (tr trial) noiseAt(i int) float64 {
	if tr.g.Noise.PerPoint != nil {
		return tr.g.Noise.PerPoint[i]
	}
	return tr.g.Noise.Variance
}

func (tr trial) predictions(t *testing.T) {
	_, mean, joint := textbook(t, tr.g, tr.x, tr.y, tr.at)
	requirePredicts(t, tr.post, tr.at, mean, joint, conformerTolerance)
	residual := slices.Clone(tr.y)
	floats.AddConst(-0.4, residual)
	solved := must(tr.post.SolveRows(t.Context(), mat.NewDense(1, len(residual), residual)))
	assert.InDeltaSlice(t, tr.post.Weights, solved.RawRowView(0), 1e3*conformerTolerance)
}

func (tr trial) likelihood(t *testing.T) {
	if tr.noLikelihood {
		_, err := tr.g.Gradient(t.Context(), tr.x, tr.y, tr.options)
		assert.ErrorContains(t, err, "only conditions and predicts")
		return
	}
	want, _, _ := textbook(t, tr.g, tr.x, tr.y, tr.at)
	assert.InEpsilon(t, want, tr.post.LogMarginalLikelihood, conformerTolerance)
	assert.InEpsilon(t, want, must(tr.g.LogMarginalLikelihood(t.Context(), tr.x, tr.y, tr.options)).Value, conformerTolerance)
	tr.checkGradient(t, tr.g)
}

// checkGradient compares with differences of the textbook's likelihood.
func (tr trial) checkGradient(t *testing.T, g gp.GP) {
	value := func(values []float64) float64 {
		likelihood, _, _ := textbook(t, must(g.WithValues(values)), tr.x, tr.y, tr.at)
		return likelihood
	}
	want := fd.Gradient(nil, value, g.Values(), &fd.Settings{Formula: fd.Central, Step: 1e-5})
	got := must(g.Gradient(t.Context(), tr.x, tr.y, tr.options))
	assert.InEpsilon(t, value(g.Values()), got.Value, conformerTolerance)
	assert.True(t, floats.EqualApprox(want, got.Gradient, 1e-4), "want %v, got %v", want, got.Gradient)
}

func (tr trial) leaveOneOut(t *testing.T) {
	mean, variance, err := tr.post.LeaveOneOut(t.Context())
	if tr.noLeaveOneOut {
		assert.ErrorContains(t, err, "leave-one-out")
		return
	}
	require.NoError(t, err)
	for _, i := range []int{0, 17, conformerPoints - 1} {
		g, entries := tr.g, tr.x.RawMatrix().Data
		if g.Noise.PerPoint != nil {
			g.Noise.PerPoint = slices.Delete(slices.Clone(g.Noise.PerPoint), i, i+1)
		}
		others := mat.NewDense(conformerPoints-1, tr.width, slices.Delete(slices.Clone(entries), i*tr.width, (i+1)*tr.width))
		_, want, joint := textbook(t, g, others, slices.Delete(slices.Clone(tr.y), i, i+1), mat.NewDense(1, tr.width, tr.x.RawRowView(i)))
		assert.InDeltaSlice(t, []float64{want[0], joint.At(0, 0) + tr.noiseAt(i)}, []float64{mean[i], variance[i]}, conformerTolerance)
	}
}

func (tr trial) components(t *testing.T) {
	k, residual := covariance(t, tr.g.Kernel, tr.x, nil), mat.NewDense(conformerPoints, 1, nil)
	for i, y := range tr.y {
		k.Set(i, i, k.At(i, i)+tr.noiseAt(i))
		residual.Set(i, 0, y-0.4)
	}
	for i, term := range tr.terms {
		var gain, mean, explained mat.Dense
		cross, want := covariance(t, term, tr.x, tr.at), covariance(t, term, tr.at, nil)
		require.NoError(t, gain.Solve(k, cross))
		mean.Mul(gain.T(), residual)
		explained.Mul(gain.T(), cross)
		want.Sub(want, &explained)

		jointMean, joint, err := tr.post.Component(i).PredictJoint(t.Context(), tr.at)
		require.NoError(t, err)
		requireClose(t, want, joint, conformerTolerance)
		marginalMean, variance, err := tr.post.Component(i-len(tr.terms)).Predict(t.Context(), tr.at)
		require.NoError(t, err)
		assert.InDeltaSlice(t, diagonal(want), variance, conformerTolerance)
		for _, got := range [][]float64{jointMean, marginalMean, must(tr.post.Component(i).PredictMean(t.Context(), tr.at))} {
			assert.InDeltaSlice(t, mean.RawMatrix().Data, got, conformerTolerance)
		}
	}
	_, err := tr.post.Component(len(tr.terms)).PredictMean(t.Context(), tr.at)
	assert.ErrorContains(t, err, "component must be from 0 to")
}

func (tr trial) samples(t *testing.T) {
	const draws = 20_000
	_, mean, joint := textbook(t, tr.g, tr.x, tr.y, tr.at)
	samples := must(tr.post.Sample(t.Context(), tr.at, draws, 1))
	var moments mat.SymDense
	stat.CovarianceMatrix(&moments, samples.T(), nil)
	for i := range mean {
		assert.InDelta(t, mean[i], stat.Mean(samples.RawRowView(i), nil), 5*math.Sqrt(joint.At(i, i)/draws))
		for j := range mean {
			assert.InDelta(t, joint.At(i, j), moments.At(i, j), 5*math.Sqrt(2*joint.At(i, i)*joint.At(j, j)/draws))
		}
	}
	assert.Equal(t, samples, must(tr.post.Sample(t.Context(), tr.at, draws, 1)))
}

// whiteNoise moves some of the noise into the kernel, as one variance and as one that varies.
func (tr trial) whiteNoise(t *testing.T) {
	for _, white := range []kernel.Kernel{kernel.Delta().Stretch(2).Scale(0.1), kernel.Delta().Mul(kernel.Linear().Scale(0.1))} {
		g, plain := tr.g, tr.g
		g.Kernel, plain.Noise.PerPoint = g.Kernel.Add(white), must(white.Elwise(t.Context(), tr.x, nil))
		for i := range plain.Noise.PerPoint {
			plain.Noise.PerPoint[i] += tr.noiseAt(i)
		}
		_, mean, joint := textbook(t, plain, tr.x, tr.y, tr.at)
		joint.Add(joint, covariance(t, white, tr.at, nil))
		post := must(g.Condition(t.Context(), tr.x, tr.y, tr.options))
		assert.Equal(t, tr.solver, post.State.Solver)
		requirePredicts(t, post, tr.at, mean, joint, conformerTolerance)
		assert.NoError(t, post.Mean().Diff(0).Err())
		if !tr.noLikelihood {
			tr.checkGradient(t, g)
		}
	}
}

func (tr trial) files(t *testing.T) {
	var file bytes.Buffer
	require.NoError(t, persist.Write(t.Context(), &file, tr.post))
	loaded := must(persist.Read[*gp.Posterior](t.Context(), bytes.NewReader(file.Bytes()), int64(file.Len())))
	assert.Equal(t, must(tr.post.Sample(t.Context(), tr.at, 2, 0)), must(loaded.Sample(t.Context(), tr.at, 2, 0)))
	for name := range tr.post.State.Arrays {
		loaded.State.Arrays[name] = mat.NewDense(1, 1, nil)
		assert.Error(t, loaded.Err(), "the array %q has the wrong shape", name)
		loaded.State.Arrays[name] = tr.post.State.Arrays[name]
	}
}

func (tr trial) cancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := tr.g.Condition(ctx, tr.x, tr.y, tr.options)
	assert.ErrorIs(t, err, context.Canceled)
	_, _, err = tr.post.Predict(ctx, tr.at)
	assert.ErrorIs(t, err, context.Canceled)
}
