package evaluate

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
	"github.com/mercer-ml/mercer/core/matrix"
)

// Gradients are those of Σ cotangent·value.
type Gradients struct {
	// Params has an entry for each value of each of algebra.Params.
	Params []float64
	// X and Y are set if they were wanted. If y is x, X has both parts and Y is nil.
	X, Y *mat.Dense
}

// Operator is a symmetric cotangent with a product of its own. An inverse has one that
// is far more accurate than what its entries give.
type Operator struct {
	mat.Matrix
	Times func(b *mat.Dense) (*mat.Dense, error)
}

// backward is the reverse pass over a run.
type backward struct {
	run
	Gradients
	// ofSlot has each slot's part of Params, and cotangents that of each register so far.
	ofSlot     [][]float64
	cotangents []tile.Array
}

func (t *Tree) startBackward(ctx context.Context, request lower.Request, p Pair, v tile.Array) *backward {
	b := &backward{run: t.start(ctx, request, p, v)}
	params, holds := algebra.Params(t.nodes)
	starts := []int{0}
	for k, param := range params {
		starts = append(starts, starts[k]+len(param.Values))
	}
	b.Params = make([]float64, starts[len(params)])
	for _, k := range holds {
		b.ofSlot = append(b.ofSlot, b.Params[starts[k]:starts[k+1]])
	}
	b.cotangents = make([]tile.Array, len(b.registers))
	return b
}

// add adds to the cotangent of a register. It changes neither part, which may be the caller's.
func (b *backward) add(register int, part tile.Array) {
	if total := b.cotangents[register]; total.Shape != nil {
		var sum mat.Dense
		sum.Add(denseOf(total), denseOf(part))
		part = viewOf(&sum)
	}
	b.cotangents[register] = part
}

// finish takes the cotangents of the results back to the parameters and inputs.
func (b *backward) finish(wanted lower.Wanted, same bool) Gradients {
	for k, step := range slices.Backward(b.Steps) {
		switch cotangent := b.cotangents[lower.Given+k]; {
		case cotangent.Shape == nil:
		case step.Call != nil:
			for _, arg := range step.Active {
				b.add(step.Inputs[arg], viewOf(b.callVJP(step, arg, cotangent)))
			}
		case len(step.Params)+len(step.Active) > 0:
			b.programVJP(k, cotangent)
		}
	}
	if wanted == lower.Inputs {
		if b.X = b.ofInput(lower.X); !same {
			b.Y = b.ofInput(lower.Y)
		}
	}
	return b.Gradients
}

func (b *backward) programVJP(k int, cotangent tile.Array) {
	step := &b.Steps[k]
	params, operands := b.operands(k)
	operands = append(operands, cotangent)
	packed := make([]float64, len(params))
	if len(params) > 0 {
		operands = append(operands, tile.Matrix(packed, 1, len(packed), len(packed)))
	}
	for _, i := range step.Active {
		operands = append(operands, allocate(operands[i].Shape[0], operands[i].Shape[1]))
	}
	fault.Check(b.gradient(k).Run(b.ctx, params, operands...))
	for _, slot := range step.Params {
		floats.Add(b.ofSlot[slot], packed[:len(b.ofSlot[slot])])
		packed = packed[len(b.ofSlot[slot]):]
	}
	for n, part := range operands[len(operands)-len(step.Active):] {
		b.add(step.Inputs[step.Active[n]], part)
	}
}

// ofInput returns the gradient for x or y, which is zero if no step reads it.
func (b *backward) ofInput(register int) *mat.Dense {
	if shape := b.registers[register].Shape; b.cotangents[register].Shape == nil {
		return mat.NewDense(shape[0], shape[1], nil)
	}
	return denseOf(b.cotangents[register])
}

// ElwiseGradient differentiates Elwise by the parameters.
func (t *Tree) ElwiseGradient(ctx context.Context, p Pair, cotangent []float64) []float64 {
	return t.elwiseGradient(ctx, p, cotangent, lower.Params).Params
}

// ElwiseInputGradient differentiates Elwise by the inputs as well.
func (t *Tree) ElwiseInputGradient(ctx context.Context, p Pair, cotangent []float64) Gradients {
	return t.elwiseGradient(ctx, p, cotangent, lower.Inputs)
}

func (t *Tree) elwiseGradient(ctx context.Context, p Pair, cotangent []float64, wanted lower.Wanted) Gradients {
	if n := p.paired(); len(cotangent) != n {
		fault.Raisef("cotangent must have an entry for each of the %d points, got %d", n, len(cotangent))
	}
	request := p.request(lower.Elwise)
	request.Gradient = wanted
	b := t.startBackward(ctx, request, p, tile.Array{})
	b.add(b.Result.Array, tile.Column(cotangent))
	return b.finish(wanted, p.Same)
}

// Gradient differentiates Pairwise. It forms no matrix if the kernel has
// structure, or if the cotangent has low rank.
func (t *Tree) Gradient(ctx context.Context, p Pair, cotangent mat.Matrix, wanted lower.Wanted) Gradients {
	if isNil(cotangent) {
		fault.Raisef("cotangent must be a matrix, got nil")
	}
	if n, m := cotangent.Dims(); n != p.X.Shape[0] || m != p.Y.Shape[0] {
		fault.Raisef("cotangent must be %d × %d, got %d × %d", p.X.Shape[0], p.Y.Shape[0], n, m)
	}
	request, v := p.request(lower.Matrix), tile.Array{}
	request.Gradient = wanted
	seed := cotangent
	if operator, ok := cotangent.(Operator); ok {
		seed = operator.Matrix
	} else if lowRank, ok := cotangent.(*matrix.LowRank); ok {
		// Σ (LWRᵀ)∘K is Σ (LW)∘(KR).
		left, right, weights := lowRank.Factors()
		request.Job, request.V, v, seed = lower.MatVec, lowRank.Rank(), View("cotangent", right), weighted(left, weights)
	}
	b := t.startBackward(ctx, request, p, v)
	if b.Result.Array != 0 {
		b.add(b.Result.Array, View("cotangent", seed))
	} else {
		b.seedStructure(cotangent)
	}
	return b.finish(wanted, p.Same)
}

// weighted scales the columns of a. Nil weights are ones.
func weighted(a *mat.Dense, weights []float64) *mat.Dense {
	if weights == nil {
		return a
	}
	return product(a, mat.NewDiagDense(len(weights), weights))
}

// seedStructure gives each part of a structured result its cotangent.
func (b *backward) seedStructure(cotangent mat.Matrix) {
	result := b.Result
	times := func(a *mat.Dense) *mat.Dense { return product(cotangent, a) }
	transposedTimes := func(a *mat.Dense) *mat.Dense { return product(cotangent.T(), a) }
	if operator, ok := cotangent.(Operator); ok {
		times = func(a *mat.Dense) *mat.Dense { return fault.Must(operator.Times(a)) }
		cotangent, transposedTimes = operator.Matrix, times
	}
	if result.Constant != 0 {
		_, m := cotangent.Dims()
		ones := mat.NewDense(m, 1, slices.Repeat([]float64{1}, m))
		b.add(result.Constant, tile.Column([]float64{mat.Sum(times(ones))}))
	}
	if result.Diagonal != 0 {
		b.add(result.Diagonal, tile.Column(fault.Must(matrix.Diag(cotangent))))
	}
	if result.Left == 0 {
		return
	}
	left, right := denseOf(b.registers[result.Left]), denseOf(b.registers[result.Right])
	weights, byLeft := b.vector(result.Weights), times(right)
	b.add(result.Left, viewOf(weighted(byLeft, weights)))
	b.add(result.Right, viewOf(weighted(transposedTimes(left), weights)))
	if weights != nil {
		byWeight := make([]float64, len(weights))
		for k := range byWeight {
			byWeight[k] = mat.Dot(left.ColView(k), byLeft.ColView(k))
		}
		b.add(result.Weights, tile.Column(byWeight).T())
	}
}
