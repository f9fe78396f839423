// Package gp is Gaussian-process regression: likelihoods, fitting, prediction
// and sampling. Points are the rows of a matrix.
//
// Inference is exact unless [Options] ask for conjugate gradients or inducing
// points.
package gp

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/kernel"
)

// GP is the model y = f(x) + ε, with f ~ GP(Mean, Kernel) and Gaussian noise ε.
type GP struct {
	Kernel kernel.Kernel
	Mean   kernel.Mean
	Noise  Noise
}

// Noise is the variance of the noise on observations.
type Noise struct {
	// Variance is that of every point. Fit tunes it unless it is zero or Fixed.
	Variance float64
	Fixed    bool
	// Lower and Upper bound Variance in Fit. An Upper of zero is no bound.
	Lower, Upper float64
	// PerPoint, if not nil, replaces Variance by a known value for each point.
	PerPoint []float64
}

// Method is a way to condition on data.
type Method string

const (
	// Exact factorises the covariance of the data, using its structure if it has any.
	Exact Method = "exact"
	// ConjugateGradients solves to a tolerance without storing the covariance.
	ConjugateGradients Method = "cg"
	// Inducing is the variational approximation of Titsias (2009).
	Inducing Method = "inducing"
)

// Options adjust inference. Nil options, and zero fields, are the defaults.
type Options struct {
	// Method is Exact by default.
	Method Method
	// Tolerance bounds the relative residual of ConjugateGradients: 1e-6 by default.
	Tolerance float64
	// Inducing holds the points of the Inducing method. See [GP.ChooseInducing].
	Inducing mat.Matrix
	// Blocks, for the Inducing method, stands for data held elsewhere. The x and
	// y of the call are then a sample of that data.
	Blocks Blocks

	// Restarts is the number of further searches that Fit makes, from random starts.
	Restarts int
	// Seed decides those starts.
	Seed uint64
	// MaxIterations bounds each search, and each run of ConjugateGradients: 1,000 by default.
	MaxIterations int

	// Progress is called after each iteration.
	Progress func(Progress)
}

// Progress is the state of a long computation.
type Progress struct {
	// Iterations counts from the start of the call.
	Iterations int
	// Value is the log marginal likelihood in Fit, and the relative residual in
	// ConjugateGradients.
	Value float64
}

func (o *Options) withDefaults() (Options, error) {
	var full Options
	if o != nil {
		full = *o
	}
	if full.Method == "" {
		full.Method = Exact
	}
	if full.Tolerance == 0 {
		full.Tolerance = 1e-6
	}
	if full.MaxIterations == 0 {
		full.MaxIterations = 1000
	}
	if full.Progress == nil {
		full.Progress = func(Progress) {}
	}
	switch {
	case !slices.Contains([]Method{Exact, ConjugateGradients, Inducing}, full.Method):
		return full, fmt.Errorf("method must be %q, %q or %q, got %q", Exact, ConjugateGradients, Inducing, full.Method)
	case full.Method == Inducing && full.Inducing == nil:
		return full, fmt.Errorf("method %q needs inducing points, got none", Inducing)
	case full.Method != Inducing && (full.Inducing != nil || full.Blocks != nil):
		return full, fmt.Errorf("inducing points and blocks of data need method %q, got %q", Inducing, full.Method)
	case !(full.Tolerance > 0 && full.Tolerance < 1):
		return full, fmt.Errorf("tolerance must be between 0 and 1, got %v", full.Tolerance)
	case full.Restarts < 0 || full.MaxIterations < 0:
		return full, fmt.Errorf("restarts and iterations must not be negative, got %d and %d", full.Restarts, full.MaxIterations)
	}
	return full, nil
}

// Params lists the parameters of the kernel, then those of the mean, and last
// the variance of the noise, unless that is given per point.
func (g GP) Params() []kernel.Param {
	params := slices.Concat(g.Kernel.Params(), g.Mean.Params())
	if g.Noise.PerPoint != nil {
		return params
	}
	noise := kernel.Param{
		Name: "noise", Values: []float64{g.Noise.Variance}, Positive: true,
		Fixed: g.Noise.Fixed || g.Noise.Variance == 0, Lower: g.Noise.Lower, Upper: g.Noise.Upper,
	}
	if noise.Upper == 0 {
		noise.Upper = math.Inf(1)
	}
	return append(params, noise)
}

// Values returns the values of Params, end to end.
func (g GP) Values() []float64 { return valuesOf(g.Params()) }

func valuesOf(params []kernel.Param) (values []float64) {
	for _, param := range params {
		values = append(values, param.Values...)
	}
	return values
}

// WithValues returns g with other Values.
func (g GP) WithValues(values []float64) (GP, error) {
	if want := len(g.Values()); len(values) != want {
		return g, fmt.Errorf("the GP has %d parameter values, got %d", want, len(values))
	}
	inKernel, inMean := len(valuesOf(g.Kernel.Params())), len(valuesOf(g.Mean.Params()))
	g.Kernel, g.Mean = g.Kernel.WithValues(values[:inKernel]), g.Mean.WithValues(values[inKernel:][:inMean])
	if g.Noise.PerPoint == nil {
		g.Noise.Variance = values[len(values)-1]
	}
	return g, g.Err()
}

// Err reports what is wrong with the kernel, the mean or the noise.
func (g GP) Err() error {
	if err := g.Kernel.Err(); err != nil {
		return err
	}
	if err := g.Mean.Err(); err != nil {
		return err
	}
	return g.Noise.check()
}

// inference is a way to condition, bound to data. It reuses its memory
// from one call to the next, and a posterior takes that memory over.
type inference interface {
	condition(ctx context.Context, g GP) (*Posterior, error)
	gradient(ctx context.Context, g GP) (Likelihood, error)
}

func (g GP) inference(ctx context.Context, d data, o Options) (inference, error) {
	switch o.Method {
	case Inducing:
		return newInducing(d, o)
	case ConjugateGradients:
		return nil, fmt.Errorf("method %q only conditions and predicts: for a likelihood or a fit, use %q or %q", o.Method, Exact, Inducing)
	}
	return newExact(ctx, g, d)
}

// prepare checks the arguments of a call.
func (g GP) prepare(ctx context.Context, x mat.Matrix, y []float64, options *Options) (data, Options, error) {
	o, err := options.withDefaults()
	if err != nil {
		return data{}, o, err
	}
	if o.Blocks != nil {
		// Noise for each point is that of all the data, not of the sample.
		g.Noise.PerPoint = nil
	}
	d, err := g.observe(x, y)
	if err != nil {
		return d, o, err
	}
	return d, o, g.checkSymmetric(ctx, d.x)
}

// Condition returns the posterior given the observations y at x, with the
// parameters as they are.
func (g GP) Condition(ctx context.Context, x mat.Matrix, y []float64, options *Options) (*Posterior, error) {
	d, o, err := g.prepare(ctx, x, y, options)
	if err != nil {
		return nil, err
	}
	if o.Method == ConjugateGradients {
		return conditionIteratively(ctx, g, d, o)
	}
	l, err := g.inference(ctx, d, o)
	if err != nil {
		return nil, err
	}
	return checked(l.condition(ctx, g))
}

// Likelihood is the log marginal likelihood log p(y | x), or with inducing points
// a lower bound on it.
type Likelihood struct {
	Value float64
	// Gradient has the derivatives by the GP's Values, if they were asked for.
	Gradient []float64
	// Jitter is what had to be added to the diagonal of a covariance to factorise it.
	Jitter float64
}

// LogMarginalLikelihood returns the Likelihood without its gradient.
func (g GP) LogMarginalLikelihood(ctx context.Context, x mat.Matrix, y []float64, options *Options) (Likelihood, error) {
	in, err := g.bind(ctx, x, y, options)
	if err != nil {
		return Likelihood{}, err
	}
	p, err := checked(in.condition(ctx, g))
	if err != nil {
		return Likelihood{}, err
	}
	return Likelihood{Value: p.LogMarginalLikelihood, Jitter: p.Jitter}, nil
}

// Gradient returns the Likelihood with its gradient.
func (g GP) Gradient(ctx context.Context, x mat.Matrix, y []float64, options *Options) (Likelihood, error) {
	in, err := g.bind(ctx, x, y, options)
	if err != nil {
		return Likelihood{}, err
	}
	l, err := in.gradient(ctx, g)
	if err != nil {
		return Likelihood{}, err
	}
	return l, checkLikelihood(l.Value)
}

// checked passes on a posterior, unless its numbers overflowed.
func checked(p *Posterior, err error) (*Posterior, error) {
	if err == nil {
		err = checkLikelihood(p.LogMarginalLikelihood)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func checkLikelihood(value float64) error {
	if isNotFinite(value) {
		return fmt.Errorf("the log marginal likelihood %w, got %v: y is too large for the variance of the kernel and the noise", errNotFinite, value)
	}
	return nil
}

// Check returns what is wrong with g, or with the observations y at x.
func (g GP) Check(x mat.Matrix, y []float64) error {
	_, err := g.observe(x, y)
	return err
}

func (g GP) bind(ctx context.Context, x mat.Matrix, y []float64, options *Options) (inference, error) {
	d, o, err := g.prepare(ctx, x, y, options)
	if err != nil {
		return nil, err
	}
	return g.inference(ctx, d, o)
}

// joinGradient lays derivatives out like Values.
func (g GP) joinGradient(byKernel, byMean []float64, byNoise float64) []float64 {
	if g.Noise.PerPoint != nil {
		return slices.Concat(byKernel, byMean)
	}
	return slices.Concat(byKernel, byMean, []float64{byNoise})
}
