// Package kerneltest is the conformance suite that the built-in kernels pass.
package kerneltest

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Check tests that k is a covariance on the rows of x, which should be about ten
// distinct points of its domain. It returns the first property that fails: finite
// values, symmetry, no negative eigenvalue, agreement of all ways to evaluate,
// the claim of stationarity, or gradients that match finite differences.
func Check(k kernel.Kernel, x *mat.Dense) (err error) {
	defer fault.Recover(&err)
	c := checker{k, x, context.Background()}
	whole := c.matrix(k, x, nil)
	if !(mat.Norm(whole, 1) <= math.MaxFloat64) {
		return fmt.Errorf("%v: k(x) must be finite", k)
	}
	c.covariance(whole)
	c.paths(whole)
	c.gradient()
	return nil
}

type checker struct {
	k   kernel.Kernel
	x   *mat.Dense
	ctx context.Context
}

func (c checker) matrix(k kernel.Kernel, x, y mat.Matrix) *mat.Dense {
	return mat.DenseCopyOf(fault.Must(k.Pairwise(c.ctx, x, y)))
}

func (c checker) agree(property string, got, want mat.Matrix, tolerance float64) {
	var difference mat.Dense
	difference.Sub(got, want)
	if gap := mat.Norm(&difference, 1); !(gap <= tolerance*(1+mat.Norm(want, 1))) {
		fault.Raisef("%v: %s, but they differ by %.3g", c.k, property, gap)
	}
}

func column(values []float64) mat.Matrix { return mat.NewVecDense(len(values), values) }

func (c checker) covariance(whole *mat.Dense) {
	c.agree("k(x) must equal its transpose", whole.T(), whole, 1e-9)
	n, _ := whole.Dims()
	var eigen mat.EigenSym
	eigen.Factorize(mat.NewSymDense(n, whole.RawMatrix().Data), false)
	if values := eigen.Values(nil); values[0] < -1e-8*math.Abs(values[n-1]) {
		fault.Raisef("%v: k(x) must have no negative eigenvalue, got %.3g", c.k, values[0])
	}
}

func (c checker) paths(whole *mat.Dense) {
	n, d := c.x.Dims()
	c.agree("k(x) must equal k(x, a copy of x)", c.matrix(c.k, c.x, mat.DenseCopyOf(c.x)), whole, 1e-9)
	c.agree("k(x, some rows) must be part of k(x)", c.matrix(c.k, c.x, c.x.Slice(0, 1, 0, d)), whole.ColView(0), 1e-9)
	c.agree("Elwise must be the diagonal", column(fault.Must(c.k.Elwise(c.ctx, c.x, nil))), diagonal(whole), 1e-9)

	written := mat.NewDense(n, n, nil)
	fault.Check(c.k.PairwiseTo(c.ctx, written, c.x, nil))
	c.agree("PairwiseTo must equal Pairwise", written, whole, 1e-9)

	var product mat.Dense
	product.Mul(whole, c.x)
	c.agree("MatVec must equal the product", fault.Must(c.k.MatVec(c.ctx, c.x, nil, c.x)), &product, 1e-9)

	if c.k.Stationary() {
		var moved mat.Dense
		moved.Apply(func(_, j int, v float64) float64 { return v + 0.375*float64(j+1) }, c.x)
		c.agree("a stationary kernel must not change when the points move together", c.matrix(c.k, &moved, nil), whole, 1e-9)
	}
}

func diagonal(a *mat.Dense) mat.Matrix {
	values := make([]float64, a.RawMatrix().Rows)
	for i := range values {
		values[i] = a.At(i, i)
	}
	return column(values)
}

func (c checker) gradient() {
	n, _ := c.x.Dims()
	random, cotangent := rand.New(rand.NewPCG(1, 2)), mat.NewDense(n, n, nil)
	cotangent.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, cotangent)
	got := fault.Must(c.k.Gradient(c.ctx, c.x, nil, cotangent))
	for k, param := range c.k.Params() {
		for i, value := range param.Values {
			// Only a value that can move both ways has a central difference.
			if !param.Fixed && value != 0 && param.Lower < value && value < param.Upper {
				want := fd.Derivative(func(moved float64) float64 {
					params := c.k.Params()
					params[k].Values[i] = moved
					return floats.Dot(c.matrix(c.k.WithParams(params), c.x, nil).RawMatrix().Data, cotangent.RawMatrix().Data)
				}, value, &fd.Settings{Formula: fd.Central, Step: 1e-6 * math.Abs(value)})
				c.agree("the gradient for "+param.Name+" must match finite differences", column(got[i:i+1]), column([]float64{want}), 1e-5)
			}
		}
		got = got[len(param.Values):]
	}
}
