package bridge

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/record"
	"github.com/mercer-ml/mercer/core/persist"
)

// gpRequest is a job on a GP, or on a posterior of it.
type gpRequest struct {
	Session int64
	Job     string
	// Listing holds the kernel and then the mean. To save just one of them, it
	// holds that, and Noise is nil.
	Listing string
	// Names are those of the listing's objects, by identity.
	Names     map[uint64]string
	Noise     *record.Noise
	Posterior *record.Posterior
	Options   gp.Options
	// Count is of samples, or of inducing points to choose.
	Count int
	// InBlocks is whether Python sums over the data.
	InBlocks bool
	Path     []byte
	// Arrays names the arrays of the frame, which are contiguous.
	Arrays []string
}

// gpJob is a request with its arrays.
type gpJob struct {
	gpRequest
	*session
	given record.Arrays
}

func init() { registerJSON("gp.start", startGP) }

// startGP opens a session for a request.
func startGP(_ context.Context, request gpRequest, arrays []tile.Array) any {
	job := &gpJob{gpRequest: request, given: record.Arrays{}}
	for k, array := range arrays {
		job.given[job.Arrays[k]] = denseOf(array)
	}
	if job.session = openSession(request.Session); job.isBrief() {
		fault.Check(job.runHere(job.do))
	} else {
		go job.run(job.do)
	}
	return nil
}

// isBrief reports whether the job is small, and needs nothing from Python.
func (j *gpJob) isBrief() bool {
	const mostRows = 300
	for _, array := range j.given {
		if array.RawMatrix().Rows > mostRows {
			return false
		}
	}
	return len(j.Names) == 0 && !j.InBlocks && !slices.Contains([]string{"fit", "sample", "load", "save"}, j.Job)
}

// denseOf takes a vector as a row. Unlike mat.NewDense, it allows no entries.
func denseOf(a tile.Array) *mat.Dense {
	shape, dense := append([]int{1}, a.Shape...)[len(a.Shape)-1:], new(mat.Dense)
	dense.SetRawMatrix(blas64.General{Rows: shape[0], Cols: shape[1], Stride: shape[1], Data: elements[float64](a)})
	return dense
}

func (j *gpJob) do() (any, record.Arrays, error) {
	if j.Job == "load" {
		return j.load()
	}
	model := j.model()
	if j.Job == "save" {
		return nil, nil, persist.Save(j.ctx, string(j.Path), model)
	}
	if p, ok := model.(*gp.Posterior); ok {
		results, err := j.onPosterior(p)
		return nil, results, err
	}
	return j.onPrior(model.(gp.GP))
}

func (j *gpJob) onPrior(g gp.GP) (any, record.Arrays, error) {
	ctx, x, y := j.ctx, j.given["x"], j.given.Vector("y")
	switch j.Job {
	case "check":
		// Listing the parameters refuses tensors.
		if g.Params(); x == nil {
			return nil, nil, g.Err()
		}
		return nil, nil, g.Check(x, y)
	case "condition":
		return describePosterior(g.Condition(ctx, x, y, j.options(g)))
	case "fit":
		return describePosterior(g.Fit(ctx, x, y, j.options(g)))
	case "likelihood":
		return describeLikelihood(g.LogMarginalLikelihood(ctx, x, y, j.options(g)))
	case "gradient":
		return describeLikelihood(g.Gradient(ctx, x, y, j.options(g)))
	case "sum":
		sum, err := g.SumBlock(ctx, x, y, j.given["inducing"], j.given.Vector("totals"))
		return nil, record.Arrays{"sum": record.Row(sum)}, err
	case "sample":
		samples, err := g.Sample(ctx, x, j.Count, j.Options.Seed)
		return nil, record.Arrays{"samples": samples}, err
	}
	return nil, nil, fmt.Errorf("%w: a GP has no job %q", fault.ErrInternal, j.Job)
}

func (j *gpJob) onPosterior(p *gp.Posterior) (record.Arrays, error) {
	ctx, x := j.ctx, j.given["x"]
	switch j.Job {
	case "mean":
		mean, err := p.PredictMean(ctx, x)
		return record.Arrays{"mean": record.Row(mean)}, err
	case "marginals":
		mean, variance, err := p.Predict(ctx, x)
		return record.Arrays{"mean": record.Row(mean), "variance": record.Row(variance)}, err
	case "joint":
		mean, covariance, err := p.PredictJoint(ctx, x)
		return record.Arrays{"mean": record.Row(mean), "covariance": covariance}, err
	case "functions":
		return nil, p.Mean().Err()
	case "solve":
		solution, err := p.SolveRows(ctx, x)
		return record.Arrays{"solution": solution}, err
	case "sample":
		samples, err := p.Sample(ctx, x, j.Count, j.Options.Seed)
		return record.Arrays{"samples": samples}, err
	}
	return nil, fmt.Errorf("%w: a posterior has no job %q", fault.ErrInternal, j.Job)
}

func (j *gpJob) options(g gp.GP) *gp.Options {
	o := j.Options
	if z := j.given["inducing"]; z != nil {
		o.Inducing = z
	} else if j.Count > 0 {
		o.Inducing = fault.Must(g.ChooseInducing(j.ctx, j.given["x"], j.Count, 0))
	}
	if j.InBlocks {
		o.Blocks = j.sumBlocks
	}
	o.Progress = func(p gp.Progress) { j.report([]any{p.Iterations, fmt.Sprintf("%.6g", p.Value)}) }
	return &o
}

// sumBlocks asks Python for the sum over its blocks of data.
func (j *gpJob) sumBlocks(_ context.Context, g gp.GP, z *mat.Dense, totals []float64) (sum []float64, err error) {
	given := record.Arrays{"values": record.Row(g.Values()), "inducing": z, "totals": record.Row(totals)}
	err = j.ask("sum", nil, given, func(answer []tile.Array) { sum = slices.Clone(elements[float64](answer[0])) })
	return sum, err
}

func describeLikelihood(l gp.Likelihood, err error) (any, record.Arrays, error) {
	return nil, record.Arrays{"likelihood": record.Row([]float64{l.Value, l.Jitter}), "gradient": record.Row(l.Gradient)}, err
}

func describePosterior(p *gp.Posterior, err error) (any, record.Arrays, error) {
	if err != nil {
		return nil, nil, err
	}
	arrays := record.Arrays{"values": record.Row(p.Prior.Values())}
	return record.OfPosterior(p, arrays), arrays, nil
}
