package structure

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/parallel"
)

func TestBinaryRulesAgreeWithDenseArithmetic(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	naive := map[string]func(out *mat.Dense, a, b mat.Matrix){
		"add": (*mat.Dense).Add, "subtract": (*mat.Dense).Sub,
		"multiply": (*mat.Dense).MulElem, "matmul": (*mat.Dense).Mul,
		"beside": (*mat.Dense).Augment, "above": (*mat.Dense).Stack,
		"block_diag": func(out *mat.Dense, a, b mat.Matrix) {
			n, _ := a.Dims()
			out.ReuseAs(2*n, 2*n)
			out.Copy(a)
			out.Slice(n, 2*n, n, 2*n).(*mat.Dense).Copy(b)
		},
	}
	// From 65 rows, narrow arrays are computed in blocks.
	for _, n := range []int{1, 2, 7, 70} {
		for _, first := range structures {
			for _, second := range structures {
				a, b := random(rng, first, n, rng.IntN(2) == 0), random(rng, second, n, rng.IntN(2) == 0)
				for operation, rule := range naive {
					var want mat.Dense
					rule(&want, a.entries(), b.entries())
					requireClose(t, &want, apply(t, operation, a, b).entries(), 1e-12, operation, a.Form, b.Form)
				}
				if first == Constant || first == Zero || first == LowRank {
					continue
				}
				var product mat.Dense
				product.Mul(a.entries(), apply(t, "solve", a, b).entries())
				requireClose(t, b.entries(), &product, 1e-10, "solve", a.Form, b.Form)
			}
		}
	}
}

func TestReductionsAgreeWithGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, n := range []int{1, 6, 150} {
		for _, kind := range structures {
			a := random(rng, kind, n, false)
			all := a.entries()
			requireClose(t, all, apply(t, "dense", a).entries(), 1e-13, kind)
			requireClose(t, all.T(), apply(t, "transpose", a).entries(), 1e-13, kind)
			assert.InDelta(t, mat.Trace(all), apply(t, "trace", a).arrays[0].At(0, 0), 1e-9, kind)
			assert.InDelta(t, floats.SumCompensated(all.RawMatrix().Data), apply(t, "sum", a).arrays[0].At(0, 0), 1e-9, kind)
		}
	}
}

func TestStructureIsKept(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for _, c := range []struct {
		operation  string
		a, b, want Structure
	}{
		{"add", Diagonal, LowRank, Woodbury}, {"add", Constant, LowRank, LowRank}, {"add", Lower, Diagonal, Lower},
		{"multiply", Dense, Diagonal, Diagonal}, {"multiply", Woodbury, Woodbury, Woodbury},
		{"matmul", Dense, LowRank, LowRank}, {"matmul", Upper, Upper, Upper}, {"matmul", Zero, Dense, Zero},
		{"solve", Woodbury, Diagonal, Woodbury}, {"block_diag", Diagonal, Zero, Diagonal},
	} {
		assert.Equal(t, c.want, apply(t, c.operation, random(rng, c.a, 20, true), random(rng, c.b, 20, true)).Kind, c)
	}
}

// requireFactorization compares the operations that factorise a with gonum's Cholesky.
func requireFactorization(t *testing.T, a, b example) {
	var cholesky mat.Cholesky
	var solution, quadratic, gram mat.Dense
	require.True(t, cholesky.Factorize(mat.NewSymDense(a.Rows, a.entries().RawMatrix().Data)))
	require.NoError(t, cholesky.SolveTo(&solution, b.entries()))
	quadratic.Mul(b.entries().T(), &solution)
	whitened := apply(t, "whiten", a, b).entries()
	gram.Mul(whitened.T(), whitened)

	require.InDelta(t, cholesky.LogDet(), apply(t, "logdet", a).arrays[0].At(0, 0), 1e-9)
	requireClose(t, &solution, apply(t, "solve", a, b).entries(), 1e-10, "solve")
	requireClose(t, &quadratic, apply(t, "iqf", a, b).entries(), 1e-10, "iqf")
	requireClose(t, &quadratic, &gram, 1e-10, "whiten")
}

func TestWoodburyFactorizationsAgreeWithCholesky(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for trial := range 24 {
		n := []int{8, 40, 200}[trial%3]
		a, b := random(rng, Woodbury, n, true), stored(Dense, uniform(rng, n, 2, -1, 1))
		switch diagonal, left := a.arrays[0], a.arrays[1]; trial % 4 {
		case 1: // Dependent columns need the second round of Cholesky QR.
			left.Scale(10, left)
			left.SetCol(a.Left-1, mat.Col(nil, 0, left))
		case 2: // A nearly exact observation.
			diagonal.Set(1, 0, math.Pow10(-10-trial))
			left.Set(1, 0, 1)
		case 3: // A negative weight, which the diagonal term outweighs.
			a.arrays[2].Set(0, 0, -0.5/float64(n))
		}
		requireFactorization(t, a, b)
	}
}

func TestVJPsAgreeWithDifferences(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	for _, n := range []int{6, 80} {
		for _, operation := range []string{"logdet", "solve", "iqf", "iqf_diag"} {
			operands := []example{random(rng, Woodbury, n, true)}
			if operation != "logdet" {
				operands = append(operands, stored(Dense, uniform(rng, n, 2, -1, 1)))
			}
			var arrays []*mat.Dense
			request := Request{Operation: operation}
			for _, operand := range operands {
				arrays = append(arrays, operand.arrays...)
			}
			for range arrays {
				request.Wanted = append(request.Wanted, true)
			}
			result := apply(t, operation, operands...).arrays[0]
			cotangent := uniform(rng, result.RawMatrix().Rows, result.RawMatrix().Cols, -1, 1)
			gradients, err := play(t, request, operands, cotangent, result)
			require.NoError(t, err)

			for k, array := range arrays {
				i, j := rng.IntN(array.RawMatrix().Rows), rng.IntN(array.RawMatrix().Cols)
				start := array.At(i, j)
				slope := fd.Derivative(func(x float64) float64 {
					array.Set(i, j, x)
					defer array.Set(i, j, start)
					var weighted mat.Dense
					weighted.MulElem(cotangent, apply(t, operation, operands...).arrays[0])
					return mat.Sum(&weighted)
				}, start, &fd.Settings{Formula: fd.Central})
				assert.InDelta(t, slope, gradients.arrays[k].At(i, j), 1e-6, "%s of size %d, array %d", operation, n, k)
			}
		}
	}
}

func TestBlockedRunsMatchStepwiseOnesOnAnyNumberOfThreads(t *testing.T) {
	defer func(n int) { require.NoError(t, parallel.SetThreads(n)) }(parallel.Threads())
	const n = 30_001
	rng := rand.New(rand.NewPCG(6, 6))
	a, b := random(rng, Woodbury, n, true), stored(Dense, uniform(rng, n, 2, -1, 1))
	wrap := func(m *mat.Dense) Array { return Wrap(m.RawMatrix()) }
	stepwise, left := Engine{Backend: eager{}}, wrap(a.arrays[1])
	want := stepwise.Solve(woodbury(wrap(a.arrays[0]), lowRank(left, wrap(a.arrays[2]), left)), dense(wrap(b.arrays[0])))
	require.NoError(t, stepwise.Err())

	var results []*mat.Dense
	for _, threads := range []int{1, 3} {
		require.NoError(t, parallel.SetThreads(threads))
		results = append(results, apply(t, "solve", a, b).entries())
	}
	requireClose(t, want.Values.Data.(*grid).clone().matrix(), results[0], 1e-12)
	assert.True(t, mat.Equal(results[0], results[1]))
}

func TestFaultsAreNamed(t *testing.T) {
	square := func(entries ...float64) example { return stored(Dense, mat.NewDense(2, 2, entries)) }
	for _, c := range []struct {
		operation string
		a         example
		want      Fault
	}{
		{"logdet", square(1, 2, 2, 1), ErrIndefinite},
		{"logdet", square(2, 1, 0, 2), ErrAsymmetric},
		{"cholesky", square(1, 0, 0, math.NaN()), ErrNotFinite},
		{"inv", square(1, 2, 2, 4), ErrSingular},
	} {
		_, err := play(t, Request{Operation: c.operation}, []example{c.a})
		assert.ErrorIs(t, err, c.want)
	}
}
