package simd

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// lanewise is an element-wise primitive with its definition.
type lanewise[T Float] struct {
	name  string
	arity int
	run   func(dst []T, in [][]T)
	want  func(x []T) T
}

func lanewiseOps[T Float](o *Ops[T]) []lanewise[T] {
	unary := func(name string, op func(dst, a []T), want func(float64) float64) lanewise[T] {
		return lanewise[T]{name, 1, func(dst []T, in [][]T) { op(dst, in[0]) },
			func(x []T) T { return T(want(float64(x[0]))) }}
	}
	// The accuracy test has the values. Here they must not depend on the lane.
	function := func(name string, op func(dst, a []T)) lanewise[T] {
		return unary(name, op, func(x float64) float64 { return float64(apply(op, T(x))) })
	}
	binary := func(name string, op func(dst, a, b []T), want func(a, b T) T) lanewise[T] {
		return lanewise[T]{name, 2, func(dst []T, in [][]T) { op(dst, in[0], in[1]) },
			func(x []T) T { return want(x[0], x[1]) }}
	}
	return []lanewise[T]{
		unary("Copy", o.Copy, func(x float64) float64 { return x }),
		unary("Neg", o.Neg, func(x float64) float64 { return -x }),
		unary("Cube", o.Cube, func(x float64) float64 { return float64(T(x*x)) * x }),
		unary("Abs", o.Abs, math.Abs),
		unary("Sign", o.Sign, func(x float64) float64 { return choose(x > 0, 1, choose(x < 0, -1, x)) }),
		unary("Round", o.Round, math.RoundToEven),
		unary("Sqrt", o.Sqrt, math.Sqrt),
		function("Exp", o.Exp), function("Expm1", o.Expm1), function("Log", o.Log), function("Log1p", o.Log1p),
		function("Log1pUnit", o.Log1pUnit),
		function("Erfc", o.Erfc), function("SinPi", o.SinPi), function("CosPi", o.CosPi),
		binary("Add", o.Add, func(a, b T) T { return a + b }),
		binary("Sub", o.Sub, func(a, b T) T { return a - b }),
		binary("Mul", o.Mul, func(a, b T) T { return a * b }),
		binary("Div", o.Div, func(a, b T) T { return a / b }),
		binary("Min", o.Min, func(a, b T) T { return min(a, b) }),
		binary("Max", o.Max, func(a, b T) T { return max(a, b) }),
		{"MulAdd", 3, func(dst []T, in [][]T) { o.MulAdd(dst, in[0], in[1], in[2]) }, exactMulAdd[T]},
		{"MulExp", 3, func(dst []T, in [][]T) { o.MulExp(dst, in[0], in[1], in[2]) },
			func(x []T) T { return apply(o.Exp, x[0]*x[1]) * x[2] }},
		{"IfLess", 4, func(dst []T, in [][]T) { o.IfLess(dst, in[0], in[1], in[2], in[3]) },
			func(x []T) T { return choose(x[0] < x[1], x[2], x[3]) }},
	}
}

func apply[T Float](op func(dst, a []T), x T) T {
	s := []T{x}
	op(s, s)
	return s[0]
}

func exactMulAdd[T Float](x []T) T {
	a, b, c := float64(x[0]), float64(x[1]), float64(x[2])
	double := math.FMA(a, b, c)
	if byPrecision[T](false, true) || math.IsNaN(double) {
		return T(double)
	}
	single, _ := new(big.Float).SetPrec(600).Add(big.NewFloat(a*b), big.NewFloat(c)).Float32()
	return T(single)
}

func TestElementwise(t *testing.T) { everywhere(t, testElementwise, testElementwise) }

func testElementwise[T Float](h *harness[T]) {
	special := []float64{0, math.Copysign(0, -1), 0.5, -1.5, 2.5, 1e-42, -1e-310, 1e30, math.Inf(1), math.Inf(-1), math.NaN()}
	for _, op := range lanewiseOps(h.Ops) {
		for _, n := range lengths {
			for broadcast := range 1 << op.arity {
				in := make([][]T, op.arity)
				for k := range in {
					in[k] = h.normal([]int{n, 1}[broadcast>>k&1])
					for range len(in[k]) / 3 {
						in[k][h.rng.IntN(n)] = T(special[h.rng.IntN(len(special))])
					}
				}
				want, x := make([]T, n), make([]T, op.arity)
				for i := range want {
					for k := range in {
						x[k] = in[k][i%len(in[k])]
					}
					want[i] = op.want(x)
				}
				dst := h.place(n)
				op.run(dst, in)
				h.same(want, dst, op.name, n, broadcast)

				if k := slices.IndexFunc(in, func(a []T) bool { return len(a) == n }); k >= 0 {
					op.run(in[k], in)
					h.same(want, in[k], op.name, n, broadcast, "in place")
				}
				h.release()
			}
		}
	}
}

func TestMulAddRoundsOnce(t *testing.T) { everywhere(t, testMulAddRoundsOnce, testMulAddRoundsOnce) }

// The product lies halfway between two float32s, and only c breaks the tie.
func testMulAddRoundsOnce[T Float](h *harness[T]) {
	for _, a := range []T{1 + 0x1p-12, -1 - 0x1p-12, 1 + 0x3p-12} {
		for _, c := range []T{0x1p-80, -0x1p-80, 0} {
			x, dst := []T{a, 1 + 0x1p-12, c}, h.place(1)
			h.MulAdd(dst, x[:1], x[1:2], x[2:])
			h.same([]T{exactMulAdd(x)}, dst, x)
		}
	}
}

func TestDecay(t *testing.T) { everywhere(t, testDecay, testDecay) }

func testDecay[T Float](h *harness[T]) {
	eps, smallest := byPrecision[T](0x1p-23, 0x1p-52), byPrecision[T](0x1p-149, 0x1p-1074)
	for _, b := range []T{-0.5, -1.7, -1e30, -1e-30} {
		for _, n := range lengths {
			a, c, dst := h.place(n), h.normal(n), h.place(n)
			for i := range a {
				a[i] = T(math.Pow(h.rng.Float64(), 4)*byPrecision[T](110.0, 760)) / -b
			}
			if n%2 == 1 {
				c = c[:1]
			}
			h.Decay(dst, a, []T{b}, c)
			for i, got := range dst {
				x := float64(a[i]) * float64(b)
				want := math.Exp(x) * (1 + math.FMA(float64(a[i]), float64(b), -x)) * float64(c[i%len(c)])
				// Rounding the argument costs a unit in its last place.
				require.InDelta(h, want, got, (3-x)*eps*math.Abs(want)+8*smallest, "exp(%v)", x)
			}
			h.release()
		}
		special, dst := []T{0, T(math.Inf(1)), math.MaxFloat32, T(math.NaN())}, h.place(4)
		h.Decay(dst, special, []T{b}, []T{3})
		h.same([]T{3, 0, 0, T(math.NaN())}, dst, b)
		h.Decay(dst, special, []T{b}, []T{1e30})
		h.same([]T{1e30, 0, 0, T(math.NaN())}, dst, b)
	}
}

func TestRootDecay(t *testing.T) { everywhere(t, testRootDecay, testRootDecay) }

func testRootDecay[T Float](h *harness[T]) {
	eps, smallest := byPrecision[T](0x1p-23, 0x1p-52), byPrecision[T](0x1p-149, 0x1p-1074)
	c := h.place(4)
	copy(c, []T{4, 3, 2, 0.5})
	for _, n := range lengths {
		a, dst := h.place(n), h.place(n)
		for i := range a {
			a[i] = T(math.Pow(h.rng.Float64(), 8) * byPrecision[T](3000.0, 150_000))
		}
		h.RootDecay(dst, a, c)
		for i, got := range dst {
			r := 2 * math.Sqrt(float64(a[i]))
			factor := 3 + 2*r + r*r/2
			want := factor * math.Exp(-r)
			require.InDelta(h, want, got, (4+r)*eps*want+2*factor*smallest, "at r = %v", r)
		}
	}
	special, dst := []T{0, T(math.Inf(1)), math.MaxFloat32, T(math.NaN()), -1}, h.place(5)
	h.RootDecay(dst, special, c)
	h.same([]T{3, 0, 0, T(math.NaN()), T(math.NaN())}, dst)
}
