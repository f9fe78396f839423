package bridge

import (
	"context"
	"errors"
	"math/big"
	"unsafe"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/schema"
)

func init() {
	register("gp.likelihood", func(body string) handler {
		l := fromJSON[*likelihoodProgram](body)
		l.roots = algebra.ParseListing(l.Listing, nil)
		l.operator = operator{inputs: l.inputs(), run: func(ctx context.Context, _ []float64, operands ...tile.Array) error {
			_, err := l.evaluate(ctx, operands)
			return err
		}}
		if l.Backward {
			l.operator.inputs++
		}
		return l
	})
	register("gp.predict", func(body string) handler {
		p := fromJSON[*predictProgram](body)
		p.functions = expressionsOf(algebra.ParseListing(p.Listing, nil))
		if p.Backward {
			return &operator{run: p.run, inputs: 2}
		}
		return &operator{run: p.run, inputs: 1}
	})
}

// likelihoodProgram is a log marginal likelihood that runs as a loss does. Its inputs are x,
// y, the noise, the inducing points if it HasInducing, and then the listing's Tensors.
type likelihoodProgram struct {
	Listing     string
	Tensors     []uint64
	Options     gp.Options
	HasInducing bool
	// Gradients has a bit for each input. It may be longer than any integer type.
	Gradients big.Int
	Backward  bool

	operator `json:"-"`
	roots    []*algebra.Node
}

// The positions of the inputs.
const inputX, inputY, inputNoise, inputInducing = 0, 1, 2, 3

func (l *likelihoodProgram) inputs() int {
	if l.HasInducing {
		return inputInducing + 1 + len(l.Tensors)
	}
	return inputInducing + len(l.Tensors)
}

// serve answers with the jitter if there is any, or with a failure to factorise. Compiled
// code runs the operator, and hears of neither.
func (l *likelihoodProgram) serve(ctx context.Context, arrays []tile.Array) string {
	found, err := l.evaluate(ctx, arrays[1:])
	if errors.Is(err, gp.ErrNotPositive) {
		return toJSON(err.Error())
	}
	if fault.Check(err); found.Jitter == 0 || found.LowerBound {
		return ""
	}
	return toJSON(found.Jitter)
}

func (l *likelihoodProgram) evaluate(ctx context.Context, operands []tile.Array) (_ gp.Likelihood, err error) {
	defer fault.Recover(&err)
	ctx, release := memory.WithArena(ctx)
	defer release()
	count := l.inputs()
	firstTensor, value, outputs := count-len(l.Tensors), operands[count], operands[count+1:]
	tensors, byTensor := map[uint64][]float64{}, map[uint64][]float64{}
	for k, id := range l.Tensors {
		tensors[id] = entries(operands[firstTensor+k])
		byTensor[id] = make([]float64, len(tensors[id]))
	}
	roots := make([]*algebra.Node, len(l.roots))
	for k, root := range l.roots {
		roots[k] = algebra.WithTensors(root, tensors)
	}
	g, o := priorOf(expressionsOf(roots), &schema.Noise{}, nil), l.Options
	if variances := entries(operands[inputNoise]); len(variances) == 1 {
		g.Noise = gp.Noise{Variance: variances[0]}
	} else {
		g.Noise = gp.Noise{PerPoint: variances}
	}
	if l.HasInducing {
		o.Inducing = pointsOf(operands[inputInducing])
	}
	x, y := pointsOf(operands[inputX]), entries(operands[inputY])
	if len(outputs) == 0 {
		found := fault.Must(g.LogMarginalLikelihood(ctx, x, y, &o))
		value.SetFirst(found.Value)
		return found, nil
	}

	wants := func(input int) bool { return l.Gradients.Bit(input) == 1 }
	wanted := gp.Inputs{X: wants(inputX) || l.HasInducing && wants(inputInducing), Noise: wants(inputNoise)}
	all := fault.Must(g.InputGradient(ctx, x, y, &o, wanted))
	byNoise := algebra.AddByPin(byTensor, evaluate.Expression(g.Kernel).Tree(false).Nodes(), all.Gradient)
	if byNoise = algebra.AddByPin(byTensor, evaluate.Expression(g.Mean).Tree(true).Nodes(), byNoise); all.Noise != nil {
		byNoise = all.Noise
	}
	gradients := [][]float64{inputX: entriesOf(all.X), inputY: all.Y, inputNoise: byNoise, inputInducing: entriesOf(all.Inducing)}[:firstTensor]
	for _, id := range l.Tensors {
		gradients = append(gradients, byTensor[id])
	}
	for k, gradient := range gradients {
		if !wants(k) {
			continue
		}
		if l.Backward {
			floats.Scale(value.First(), gradient)
		}
		setEntries(outputs[0], gradient)
		outputs = outputs[1:]
	}
	if !l.Backward {
		value.SetFirst(all.Value)
	}
	return all.Likelihood, nil
}

// predictProgram is a posterior's predictions at batches of points. Its parameters are the
// arrays of the posterior, end to end. Its result has a row for each point: the mean, and
// then Size columns of the covariance. With Backward it takes the result's cotangent,
// and gives that of the points.
type predictProgram struct {
	Listing   string
	Noise     schema.Noise
	Posterior schema.Posterior
	Arrays    []struct {
		Name       string
		Rows, Cols int
	}
	Component *int
	Size      int
	Backward  bool

	functions []evaluate.Expression
}

func (p *predictProgram) run(ctx context.Context, params []float64, operands ...tile.Array) (err error) {
	defer fault.Recover(&err)
	ctx, release := memory.WithArena(ctx)
	defer release()
	arrays := schema.Arrays{}
	for _, a := range p.Arrays {
		arrays[a.Name], params = mat.NewDense(a.Rows, a.Cols, params[:a.Rows*a.Cols]), params[a.Rows*a.Cols:]
	}
	posterior := p.Posterior.Restore(priorOf(p.functions, &p.Noise, arrays), arrays)
	f, x := posterior.Whole(), pointsOf(operands[0])
	if p.Component != nil {
		f = posterior.Component(*p.Component)
	}
	switch {
	case p.Backward:
		cotangent, byCovariance := pointsOf(operands[1]), (*mat.Dense)(nil)
		if p.Size > 0 {
			byCovariance = linalg.ColRange(cotangent, 1, 1+p.Size)
		}
		setEntries(operands[2], entriesOf(fault.Must(f.PredictVJP(ctx, x, mat.Col(nil, 0, cotangent), byCovariance))))
	case p.Size == 0:
		setEntries(operands[1], fault.Must(f.PredictMean(ctx, x)))
	default:
		mean, covariances, err := f.PredictBatches(ctx, x, p.Size)
		fault.Check(err)
		var both mat.Dense
		both.Augment(mat.NewDense(len(mean), 1, mean), covariances)
		setEntries(operands[1], entriesOf(&both))
	}
	return nil
}

// pointsOf returns a vector as a column, and any other array with its last axis as columns.
func pointsOf(a tile.Array) *mat.Dense {
	width := 1
	if len(a.Shape) > 1 {
		width = a.Shape[len(a.Shape)-1]
	}
	return mat.NewDense(a.Count()/width, width, entries(a))
}

func entriesOf(a *mat.Dense) []float64 {
	if a == nil {
		return nil
	}
	return a.RawMatrix().Data
}

// entries returns those of an array of either precision, in row-major order. They
// may be the array's own memory.
func entries(a tile.Array) []float64 {
	if a.ItemSize == 8 && a.IsContiguous() {
		return elements[float64](a)
	}
	values := make([]float64, 0, a.Count())
	eachEntry(a, func(entry *tile.Array) { values = append(values, entry.First()) })
	return values
}

func setEntries(a tile.Array, values []float64) {
	switch {
	case !a.IsContiguous():
		eachEntry(a, func(entry *tile.Array) {
			entry.SetFirst(values[0])
			values = values[1:]
		})
	case a.ItemSize == 8:
		copy(elements[float64](a), values)
	default:
		for k, singles := 0, elements[float32](a); k < len(singles); k++ {
			singles[k] = float32(values[k])
		}
	}
}

// eachEntry visits the entries in row-major order, each as the first of an array.
func eachEntry(a tile.Array, visit func(entry *tile.Array)) {
	var walk func(data unsafe.Pointer, axis int)
	walk = func(data unsafe.Pointer, axis int) {
		if a.Data = data; axis == len(a.Shape) {
			visit(&a)
			return
		}
		for i := range a.Shape[axis] {
			walk(unsafe.Add(data, i*a.Strides[axis]), axis+1)
		}
	}
	walk(a.Data, 0)
}
