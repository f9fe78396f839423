package structure

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

// example is a matrix as a Request describes it: a form, and that form's arrays.
type example struct {
	Form
	arrays []*mat.Dense
}

var structures = []Structure{Dense, Lower, Upper, Diagonal, Constant, Zero, LowRank, Woodbury}

func uniform(rng *rand.Rand, rows, cols int, least, most float64) *mat.Dense {
	a := mat.NewDense(rows, cols, nil)
	a.Apply(func(_, _ int, _ float64) float64 { return least + (most-least)*rng.Float64() }, a)
	return a
}

func stored(kind Structure, a *mat.Dense) example {
	rows, cols := a.Dims()
	return example{Form{kind, rows, cols, noFactor, noFactor, noFactor}, []*mat.Dense{a}}
}

// random returns an n × n matrix. It is well conditioned if its structure allows an
// inverse, and its low-rank term is positive semi-definite if symmetric is set.
func random(rng *rand.Rand, kind Structure, n int, symmetric bool) example {
	a := example{Form: Form{kind, n, n, noFactor, noFactor, noFactor}}
	switch kind {
	case Zero:
		a.arrays = append(a.arrays, mat.NewDense(1, 1, nil))
	case Constant:
		a.arrays = append(a.arrays, uniform(rng, 1, 1, 1, 2))
	case Diagonal, Woodbury:
		a.arrays = append(a.arrays, uniform(rng, n, 1, 1, 2))
	case Dense, Lower, Upper:
		entries := uniform(rng, n, n, -1, 1)
		entries.Apply(func(i, j int, v float64) float64 {
			switch {
			case i == j:
				return v + float64(n+1)
			case kind == Lower && j > i || kind == Upper && j < i:
				return 0
			}
			return v
		}, entries)
		a.arrays = append(a.arrays, entries)
	}
	if kind != LowRank && kind != Woodbury {
		return a
	}
	a.Left = 1 + rng.IntN(3)
	a.arrays = append(a.arrays, uniform(rng, n, a.Left, -1, 1))
	if a.Middle = asVector; symmetric {
		a.arrays = append(a.arrays, uniform(rng, a.Left, 1, 0.5, 2))
	} else {
		a.Right = 2 + rng.IntN(2)
		a.Middle = a.Right
		a.arrays = append(a.arrays, uniform(rng, a.Left, a.Right, -0.1, 0.1), uniform(rng, n, a.Right, -1, 1))
	}
	return a
}

// entries computes every entry from the definition of the structure, with gonum.
func (a example) entries() *mat.Dense {
	all, arrays := mat.NewDense(a.Rows, a.Cols, nil), a.arrays
	switch a.Kind {
	case Zero, Constant:
		all.Apply(func(_, _ int, _ float64) float64 { return arrays[0].At(0, 0) }, all)
	case Diagonal, Woodbury:
		all.Copy(mat.NewDiagDense(a.Rows, mat.Col(nil, 0, arrays[0])))
		arrays = arrays[1:]
	case Dense, Lower, Upper, plain:
		return arrays[0]
	}
	if a.Kind == LowRank || a.Kind == Woodbury {
		var middle, right mat.Matrix = arrays[1], arrays[0]
		if a.Middle == asVector {
			middle = mat.NewDiagDense(a.Left, mat.Col(nil, 0, arrays[1]))
		}
		if a.Right != noFactor {
			right = arrays[2]
		}
		var term mat.Dense
		term.Product(arrays[0], middle, right.T())
		all.Add(all, &term)
	}
	return all
}

// play records the tapes of a request and runs them until one succeeds, as Python does.
func play(t *testing.T, request Request, operands []example, more ...*mat.Dense) (example, error) {
	var inputs []*grid
	for _, operand := range append(slices.Clone(operands), example{arrays: more}) {
		for _, array := range operand.arrays {
			inputs = append(inputs, &grid{General: array.RawMatrix()})
		}
		if operand.Kind != "" {
			request.Operands = append(request.Operands, operand.Form)
		}
	}
	for ; ; request.Attempt++ {
		tape, err := Record(request)
		if err != nil {
			return example{}, err
		}
		outputs := make([]*grid, len(tape.Outputs))
		err = tape.Executable.run(t.Context(), inputs, outputs)
		if fault, ok := errors.AsType[Fault](err); ok && slices.Contains(tape.Retry, fault) {
			continue
		} else if err != nil {
			return example{}, err
		}
		result := example{Form: tape.Result}
		for _, output := range outputs[:tape.Count] {
			result.arrays = append(result.arrays, output.clone().matrix())
		}
		return result, nil
	}
}

func apply(t *testing.T, operation string, operands ...example) example {
	t.Helper()
	result, err := play(t, Request{Operation: operation}, operands)
	require.NoError(t, err, operation)
	return result
}

func requireClose(t *testing.T, want, got mat.Matrix, tolerance float64, about ...any) {
	t.Helper()
	require.True(t, mat.EqualApprox(want, got, tolerance), "%v: want\n%.6g\ngot\n%.6g",
		about, mat.Formatted(want, mat.Excerpt(3)), mat.Formatted(got, mat.Excerpt(3)))
}
