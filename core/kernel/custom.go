package kernel

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
	"github.com/mercer-ml/mercer/core/internal/memory"
)

// Function maps a point to a point. It equals only itself. Its derivatives are
// taken by finite differences.
type Function struct {
	name  string
	apply func(x []float64) []float64
}

// Func names a function for display. f must return equally many values for every point.
func Func(name string, f func(x []float64) []float64) *Function { return &Function{name, f} }

func (f *Function) arg() algebra.Arg {
	if f == nil {
		return algebra.Arg{}
	}
	return algebra.Holding(function{f})
}

// TensorProduct returns the kernel k(x, y) = ⟨f(x), f(y)⟩.
func TensorProduct(f *Function) Kernel { return leaf(algebra.TensorProduct, f.arg()) }

// FunctionMean returns the mean m(x) = f(x). f must return one value.
func FunctionMean(f *Function) Mean {
	return buildMean(func() *algebra.Node { return algebra.TensorProduct.Build(true, nil, f.arg()) })
}

// function keeps the methods that evaluation needs off Function.
type function struct{ *Function }

func (f function) Key() any       { return f.Function }
func (f function) String() string { return f.name }

func (f function) Call(ctx context.Context, _ *lower.Call, at []*mat.Dense) (mat.Matrix, error) {
	if f.apply == nil {
		return nil, fmt.Errorf("%s must be a function, got nil", f)
	}
	n, _ := at[0].Dims()
	var values []float64
	for i := range n {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		row := f.apply(slices.Clone(at[0].RawRowView(i)))
		if len(row) == 0 || len(values) != i*len(row) {
			return nil, fmt.Errorf("%s must return equally many values for each point, at least one, got %d for point %d",
				f, len(row), i)
		}
		values = append(values, row...)
	}
	return mat.NewDense(n, len(values)/n, values), nil
}

// Definition is a kernel of your own. Kernels are equal if their definitions
// are, by ==. Derivatives are taken by finite differences.
type Definition interface {
	fmt.Stringer
	// Eval returns k(x, y). It must neither change nor keep its arguments.
	Eval(x, y []float64) float64
	// Stationary reports whether k depends on x − y alone.
	Stationary() bool
}

// Custom returns the kernel that d defines. Built-in kernels that it is combined
// with stay on their fast path. Package kerneltest checks it.
func Custom(d Definition) Kernel {
	return build(func() *algebra.Node {
		if d == nil {
			fault.Raisef("the definition must be a kernel.Definition, got nil")
		}
		return algebra.New(algebra.Custom, false, nil, algebra.Holding(&custom{d}), algebra.Flag(d.Stationary()))
	})
}

type custom struct{ Definition }

func (c *custom) Key() any {
	if reflect.ValueOf(c.Definition).Comparable() {
		return c.Definition
	}
	return c
}

func (c *custom) Call(ctx context.Context, call *lower.Call, at []*mat.Dense) (mat.Matrix, error) {
	x, y := at[0], at[1]
	n, m := x.RawMatrix().Rows, y.RawMatrix().Rows
	rows, cols := n, m
	if call.Method == lower.Paired {
		rows, cols = max(n, m), 1
	}
	if err := memory.Check(8*float64(rows)*float64(cols), "the matrix of "+c.String()); err != nil {
		return nil, err
	}
	values := mat.NewDense(rows, cols, nil)
	for i := range rows {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for j := range cols {
			partner := j
			if call.Method == lower.Paired {
				partner = i % m
			}
			values.Set(i, j, c.Eval(x.RawRowView(i%n), y.RawRowView(partner)))
		}
	}
	return values, nil
}
