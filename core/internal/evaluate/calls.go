package evaluate

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/difference"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// Callable is an object that Go can evaluate.
type Callable interface {
	algebra.Object
	// Call returns a row for each point, or for each pair of a Paired call, or
	// the matrix of a Pairwise one. It must not change its arguments. Only an
	// exact object is asked for partials.
	Call(ctx context.Context, call *lower.Call, at []*mat.Dense) (mat.Matrix, error)
}

func (r *run) object(call *lower.Call) Callable {
	return r.tree.nodes[call.Slot.Node].Args[call.Slot.Arg].Object.(Callable)
}

func (r *run) arguments(step lower.Step) (at []*mat.Dense) {
	for _, register := range step.Inputs {
		at = append(at, denseOf(r.registers[register]))
	}
	return at
}

func (r *run) call(call *lower.Call, at []*mat.Dense) tile.Array {
	var result mat.Matrix
	switch object := r.object(call); {
	case call.Exact:
		result = r.callMemoized(object, call, at[0])
	case call.Partials != nil:
		result = r.differences(call, at, nil)
	default:
		result = fault.Must(object.Call(r.ctx, call, at))
	}
	output := View(fmt.Sprint("the result of ", r.object(call)), result)
	if call.Swapped {
		return output.T()
	}
	return output
}

// callVJP takes the cotangent of a call's result back to one argument. It goes a column
// at a time, so it never holds the whole Jacobian.
func (r *run) callVJP(step lower.Step, arg int, cotangent tile.Array) *mat.Dense {
	if step.Call.Swapped {
		cotangent = cotangent.T()
	}
	at, weights, call := r.arguments(step), mat.DenseCopyOf(denseOf(cotangent)), *step.Call
	rows, cols := at[arg].Dims()
	gradient := mat.NewDense(rows, cols, nil)
	for column := range cols {
		call.Partials = append(slices.Clip(step.Call.Partials), lower.Partial{Arg: arg, Column: column})
		if !call.Exact {
			gradient.SetCol(column, r.differences(&call, at, weights.RawMatrix().Data).RawMatrix().Data)
			continue
		}
		var terms mat.Dense
		terms.MulElem(weights, fault.Must(r.object(&call).Call(r.ctx, &call, at)))
		for i := range rows {
			gradient.Set(i, column, mat.Sum(terms.RowView(i)))
		}
	}
	return gradient
}

// differences returns the result of a difference.Search.
func (r *run) differences(call *lower.Call, at []*mat.Dense, weights []float64) *mat.Dense {
	object, plain := r.object(call), *call
	plain.Partials = nil
	search, moved := difference.Search{Call: call, Weights: weights}, make([]*mat.Dense, len(at))
	pointsOf := func(a *mat.Dense) difference.Points {
		raw := a.RawMatrix()
		return difference.Points{Data: raw.Data, Rows: raw.Rows, Cols: raw.Cols}
	}
	for k, points := range at {
		moved[k] = mat.DenseCopyOf(points)
		search.At, search.Moved = append(search.At, pointsOf(mat.DenseCopyOf(points))), append(search.Moved, pointsOf(moved[k]))
	}
	evaluate := func() difference.Points {
		return pointsOf(mat.DenseCopyOf(fault.Must(object.Call(r.ctx, &plain, moved))))
	}

	values := evaluate()
	search.Centre, search.Cols = values.Data, values.Cols
	search.Memory = denseOf(allocate(search.Size(), 1)).RawMatrix().Data
	result := make([]float64, search.Len())
	for {
		more, err := search.Next(values.Data, result)
		if err != nil {
			fault.Raisef("%v cannot be differentiated: %w", object, err)
		}
		if !more && weights != nil {
			return mat.NewDense(len(result), 1, result)
		}
		if !more {
			return mat.NewDense(values.Rows, values.Cols, result)
		}
		values = evaluate()
	}
}
