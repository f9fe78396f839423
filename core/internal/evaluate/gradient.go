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

// backward adds up gradients over the results of a run.
type backward struct {
	run
	Gradients
	// ofSlot has each slot's part of Params.
	ofSlot [][]float64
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
	if request.Gradient == lower.Inputs {
		if b.X = mat.NewDense(p.X.Shape[0], request.X, nil); !p.Same {
			b.Y = mat.NewDense(p.Y.Shape[0], request.Y, nil)
		}
	}
	return b
}

// pull takes the cotangent of a result back to the parameters and inputs.
func (b *backward) pull(register int, cotangent tile.Array) {
	k := register - lower.Given
	step := &b.Steps[k]
	params, operands := b.operands(k)
	operands = append(operands, cotangent)
	packed := make([]float64, len(params))
	if len(params) > 0 {
		operands = append(operands, tile.Matrix(packed, 1, len(packed), len(packed)))
	}
	var wanted []int
	var totals []*mat.Dense
	for i, input := range step.Inputs {
		if b.X != nil && input <= lower.Y {
			wanted, totals = append(wanted, i), append(totals, []*mat.Dense{b.X, b.Y}[input])
			operands = append(operands, allocate(totals[len(totals)-1].Dims()))
		}
	}
	if len(params) == 0 && wanted == nil {
		return
	}
	fault.Check(b.gradient(k, wanted).Run(b.ctx, params, operands...))
	for _, slot := range step.Params {
		floats.Add(b.ofSlot[slot], packed[:len(b.ofSlot[slot])])
		packed = packed[len(b.ofSlot[slot]):]
	}
	for i, part := range operands[len(operands)-len(totals):] {
		totals[i].Add(totals[i], denseOf(part))
	}
}

// ElwiseGradient differentiates Elwise by the parameters.
func (t *Tree) ElwiseGradient(ctx context.Context, p Pair, cotangent []float64) []float64 {
	if n := p.paired(); len(cotangent) != n {
		fault.Raisef("cotangent must have an entry for each of the %d points, got %d", n, len(cotangent))
	}
	request := p.request(lower.Elwise)
	request.Gradient = lower.Params
	b := t.startBackward(ctx, request, p, tile.Array{})
	b.pull(b.Result.Array, tile.Column(cotangent))
	return b.Params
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
		b.pull(b.Result.Array, View("cotangent", seed))
	} else {
		b.pullStructure(cotangent)
	}
	return b.Gradients
}

// weighted scales the columns of a. Nil weights are ones.
func weighted(a *mat.Dense, weights []float64) *mat.Dense {
	if weights == nil {
		return a
	}
	return product(a, mat.NewDiagDense(len(weights), weights))
}

func (b *backward) pullStructure(cotangent mat.Matrix) {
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
		b.pull(result.Constant, tile.Column([]float64{mat.Sum(times(ones))}))
	}
	if result.Diagonal != 0 {
		b.pull(result.Diagonal, tile.Column(fault.Must(matrix.Diag(cotangent))))
	}
	if result.Left == 0 {
		return
	}
	left, right := denseOf(b.registers[result.Left]), denseOf(b.registers[result.Right])
	weights, byLeft := b.vector(result.Weights), times(right)
	b.pull(result.Left, viewOf(weighted(byLeft, weights)))
	b.pull(result.Right, viewOf(weighted(transposedTimes(left), weights)))
	if weights != nil {
		byWeight := make([]float64, len(weights))
		for k := range byWeight {
			byWeight[k] = mat.Dot(left.ColView(k), byLeft.ColView(k))
		}
		b.pull(result.Weights, tile.Column(byWeight).T())
	}
}
