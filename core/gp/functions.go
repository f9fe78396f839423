package gp

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/lower"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

func rootOf(k kernel.Kernel) *algebra.Node { return evaluate.Expression(k).Tree(false).Root }

// Mean returns the posterior mean of the latent function, as an ordinary mean.
func (p *Posterior) Mean() kernel.Mean {
	return kernel.Mean(evaluate.Build(func() *algebra.Node {
		form := fault.Must(p.Form(context.Background()))
		if form.Direct {
			return algebra.New(algebra.TensorProduct, true, nil, algebra.Holding(&direct{p}))
		}
		update := &evaluate.Section{Kernel: rootOf(form.Smooth), Z: p.Points, Weights: mat.NewDense(len(p.Weights), 1, p.Weights)}
		prior := evaluate.Expression(p.Prior.Mean).Tree(true).Root
		return algebra.New(algebra.PosteriorMean, true, []*algebra.Node{prior}, algebra.Holding(update))
	}))
}

// Kernel returns the posterior covariance of the latent function, as an ordinary kernel.
func (p *Posterior) Kernel() kernel.Kernel {
	return kernel.Kernel(evaluate.Build(func() *algebra.Node {
		form, prior, n := fault.Must(p.Form(context.Background())), rootOf(p.Prior.Kernel), len(p.Weights)
		if form.Direct {
			return algebra.New(algebra.Custom, false, nil, algebra.Holding(&direct{p}), algebra.Flag(false))
		}
		if len(form.Factors) == 0 {
			solve := func(ctx context.Context, rows *mat.Dense) mat.Matrix { return fault.Must(p.SolveRows(ctx, rows)) }
			left := &evaluate.Section{Kernel: rootOf(form.Smooth), Z: p.Points, Solve: solve}
			return algebra.Conditioned(prior, true, n, left, &evaluate.Section{Kernel: left.Kernel, Z: p.Points, Apply: solve})
		}
		k := algebra.Conditioned(prior, true, n, p.whitened(form.Smooth, form.Factors[:1]), nil)
		if len(form.Factors) == 1 {
			return k
		}
		return algebra.Add(k, algebra.Conditioned(nil, false, n, p.whitened(form.Smooth, form.Factors), nil))
	}))
}

// whitened returns x ↦ F⁻¹·k(Points, x), where F is the product of the named factors.
func (p *Posterior) whitened(k kernel.Kernel, factors []string) *evaluate.Section {
	state := solver.State{Arrays: p.State.Arrays}
	whiten := func(ctx context.Context, rows *mat.Dense) mat.Matrix {
		for _, name := range factors {
			state.Factor(name, len(p.Weights)).WhitenRows(ctx, rows)
		}
		return rows
	}
	solve := func(ctx context.Context, rows *mat.Dense) mat.Matrix {
		whiten(ctx, rows)
		for _, name := range slices.Backward(factors) {
			state.Factor(name, len(p.Weights)).UnwhitenRows(ctx, rows)
		}
		return rows
	}
	return &evaluate.Section{Kernel: rootOf(k), Z: p.Points, Apply: whiten, Solve: solve}
}

// Form is what [Posterior.Mean] and [Posterior.Kernel] are built from. A language
// binding builds its own from it.
type Form struct {
	solver.Form
	// Smooth is the prior's kernel without its white noise.
	Smooth kernel.Kernel `json:"-"`
	// Noise is what the observations have on top of that, jitter included. It is set
	// if the form is Structured.
	Noise []float64 `json:"-"`
}

// Form returns the posterior's Form.
func (p *Posterior) Form(ctx context.Context) (_ Form, err error) {
	defer fault.Recover(&err)
	return p.form(ctx, p.open()), nil
}

func (p *Posterior) form(ctx context.Context, o opened) Form {
	form := Form{Form: o.Form(ctx), Smooth: o.smooth}
	if !form.Structured {
		return form
	}
	problem := p.problem(ctx)
	for i := range p.Weights {
		form.Noise = append(form.Noise, problem.Noise.At(i)+p.Jitter)
	}
	// The way through the prior covariance has errors in proportion to that.
	const tolerance = 1e-8
	rounding := 0x1p-52 * floats.Max(solver.Variances(ctx, o.smooth, p.Points))
	size := max(floats.Norm(problem.Residual, math.Inf(1)), math.Sqrt(floats.Max(form.Noise)))
	form.Direct = rounding*floats.Norm(p.Weights, 2) > tolerance*size || rounding > tolerance*max(floats.Max(form.Noise), 1e-4*size*size)
	return form
}

// direct evaluates a posterior's mean or kernel by predicting.
type direct struct{ p *Posterior }

func (d *direct) Key() any       { return d }
func (d *direct) String() string { return "a posterior" }

func (d *direct) Call(ctx context.Context, call *lower.Call, at []*mat.Dense) (_ mat.Matrix, err error) {
	defer fault.Recover(&err)
	x, y := at[0], at[len(at)-1]
	same := linalg.Rows(x) == linalg.Rows(y) && &x.RawMatrix().Data[0] == &y.RawMatrix().Data[0]
	switch {
	case call.Method == lower.Points:
		return linalg.AsRow(fault.Must(d.p.PredictMean(ctx, x))).T(), nil
	case same && call.Method == lower.Paired:
		_, variance, err := d.p.Predict(ctx, x)
		fault.Check(err)
		return linalg.AsRow(variance).T(), nil
	case same:
		_, covariance, err := d.p.PredictJoint(ctx, x)
		return covariance, err
	}
	f := d.p.Whole().at(ctx, x).smooth
	y = fault.Must(pointsLike("y", y, x))
	if call.Method == lower.Paired {
		return pairedCovariances(ctx, f, x, y), nil
	}
	return crossCovariance(ctx, f, x, y), nil
}

// crossCovariance returns the covariance of f between x and y, from joint ones of tiles.
func crossCovariance(ctx context.Context, f solver.Predictor, x, y *mat.Dense) *mat.Dense {
	// A tile is too small for a host to lend its memory, which it would keep to the end.
	const tile = 128
	n, m := linalg.Rows(x), linalg.Rows(y)
	solver.Reserve(float64(n)*float64(m), fmt.Sprintf("a posterior kernel at %d × %d points", n, m), "Use fewer")
	cross := mat.NewDense(n, m, nil)
	if pairwise, ok := f.(solver.Pairwise); ok {
		pairwise.Cross(ctx, cross, x, y)
		return cross
	}
	for i := 0; i < n; i += tile {
		for j := 0; j < m; j += tile {
			rows, cols, both := min(tile, n-i), min(tile, m-j), new(mat.Dense)
			both.Stack(linalg.RowRange(x, i, i+rows), linalg.RowRange(y, j, j+cols))
			_, joint := f.Joint(ctx, both)
			cross.Slice(i, i+rows, j, j+cols).(*mat.Dense).Copy(joint.Slice(0, rows, rows, rows+cols))
		}
	}
	return cross
}

// pairedCovariances returns the covariance of f between each row of x and that of y.
// A single row goes with every row.
func pairedCovariances(ctx context.Context, f solver.Predictor, x, y *mat.Dense) mat.Matrix {
	if linalg.Rows(x) == 1 {
		return crossCovariance(ctx, f, y, x)
	} else if linalg.Rows(y) == 1 {
		return crossCovariance(ctx, f, x, y)
	}
	if pairwise, ok := f.(solver.Pairwise); ok {
		return linalg.AsRow(pairwise.Paired(ctx, x, y)).T()
	}
	const tile = 32
	var column []float64
	for i, n := 0, linalg.Rows(x); i < n; i += tile {
		last := min(i+tile, n)
		column = append(column, linalg.Diagonal(crossCovariance(ctx, f, linalg.RowRange(x, i, last), linalg.RowRange(y, i, last)))...)
	}
	return linalg.AsRow(column).T()
}
