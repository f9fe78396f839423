package simd

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var referencePath = flag.String("reference", "testdata/reference.bin", "a table from testdata/reference.py")

// record is one value from mpmath, which is Y plus Error/128 ulp.
type record[T Float] struct {
	X, Y  T
	Error int8
}

func TestWithinTwoUlp(t *testing.T) {
	table, err := os.ReadFile(*referencePath)
	require.NoError(t, err)
	count := len(table) / (binary.Size(record[float32]{}) + binary.Size(record[float64]{}))
	singles, doubles := make([]record[float32], count), make([]record[float64], count)
	reader := bytes.NewReader(table)
	require.NoError(t, binary.Read(reader, binary.LittleEndian, singles))
	require.NoError(t, binary.Read(reader, binary.LittleEndian, doubles))
	require.NotZero(t, count)
	for _, set := range available() {
		t.Run(set.name+"/32", func(t *testing.T) { testWithinTwoUlp(t, set.ops32, singles) })
		t.Run(set.name+"/64", func(t *testing.T) { testWithinTwoUlp(t, set.ops64, doubles) })
	}
}

func testWithinTwoUlp[T Float](t *testing.T, o *Ops[T], records []record[T]) {
	names := []string{"Exp", "Expm1", "Log", "Log1p", "Erfc", "SinPi", "CosPi"}
	points := len(records) / len(names)
	for k, op := range []func(dst, a []T){o.Exp, o.Expm1, o.Log, o.Log1p, o.Erfc, o.SinPi, o.CosPi} {
		own, values := records[k*points:][:points], make([]T, points)
		for i, r := range own {
			values[i] = r.X
		}
		op(values, values)
		worst := 0.0
		for i, r := range own {
			off := math.Abs((float64(values[i])-float64(r.Y))/ulp(r.Y) - float64(r.Error)/128)
			if !(off <= 2) {
				require.Failf(t, "inaccurate", "%s(%v) is %v, %.2f ulp from %v", names[k], r.X, values[i], off, r.Y)
			}
			worst = max(worst, off)
		}
		t.Logf("%s: %.2f ulp", names[k], worst)
	}
}

func ulp[T Float](x T) float64 {
	size := math.Abs(float64(x))
	return byPrecision[T](float64(math.Nextafter32(float32(size), math.MaxFloat32)), math.Nextafter(size, math.MaxFloat64)) - size
}

func TestExactValues(t *testing.T) { everywhere(t, testExactValues, testExactValues) }

func testExactValues[T Float](h *harness[T]) {
	inf, nan, minusZero := T(math.Inf(1)), T(math.NaN()), T(math.Copysign(0, -1))
	huge := T(byPrecision[T](math.MaxFloat32, math.MaxFloat64))
	tiny := T(byPrecision[T](math.SmallestNonzeroFloat32, math.SmallestNonzeroFloat64))
	odd, overflow := T(byPrecision[T](0x1p23+1, 0x1p52+1)), T(byPrecision[T](88.73, 709.79))
	check := func(name string, op func(dst, a []T), cases ...[2]T) {
		for _, c := range append(cases, [2]T{nan, nan}, [2]T{-nan, nan}) {
			h.same(c[1:], []T{apply(op, c[0])}, name, c[0])
		}
	}
	check("Exp", h.Exp, [][2]T{{0, 1}, {minusZero, 1}, {tiny, 1}, {inf, inf}, {-inf, 0}, {huge, inf}, {-huge, 0}, {overflow, inf}, {-746, 0}}...)
	check("Expm1", h.Expm1, [][2]T{{0, 0}, {minusZero, minusZero}, {tiny, tiny}, {-tiny, -tiny}, {inf, inf}, {-inf, -1}, {overflow, inf}, {-huge, -1}}...)
	check("Log", h.Log, [][2]T{{1, 0}, {0, -inf}, {minusZero, -inf}, {inf, inf}, {-inf, nan}, {-1, nan}, {-tiny, nan}}...)
	check("Log1p", h.Log1p, [][2]T{{0, 0}, {minusZero, minusZero}, {tiny, tiny}, {-tiny, -tiny}, {-1, -inf}, {inf, inf}, {-inf, nan}, {-2, nan}}...)
	check("Erfc", h.Erfc, [][2]T{{0, 1}, {minusZero, 1}, {inf, 0}, {-inf, 2}, {huge, 0}, {-huge, 2}, {28, 0}}...)
	check("SinPi", h.SinPi, [][2]T{{minusZero, minusZero}, {inf, nan}, {-inf, nan}, {huge, 0}, {odd, 0}, {odd / 2, 1}}...)
	check("CosPi", h.CosPi, [][2]T{{minusZero, 1}, {inf, nan}, {-inf, nan}, {huge, 1}, {odd, -1}, {odd / 2, 0}}...)
	for k := range 20 {
		x, sine, cosine := T(k)/2, []T{0, 1, 0, -1}[k%4], []T{1, 0, -1, 0}[k%4]
		check("SinPi", h.SinPi, [2]T{x, sine}, [2]T{-x, -sine})
		check("CosPi", h.CosPi, [2]T{x, cosine}, [2]T{-x, cosine})
	}
	assert.Less(h, apply(h.Exp, overflow-0.01), inf)
	assert.Less(h, apply(h.Expm1, overflow-0.01), inf)
	assert.InEpsilon(h, overflow, apply(h.Log1p, huge), 1e-4)
}

func TestLog1pUnit(t *testing.T) { everywhere(t, testLog1pUnit, testLog1pUnit) }

func testLog1pUnit[T Float](h *harness[T]) {
	for k := range 4000 {
		for _, x := range []T{T(k) / 3999, T(math.Exp(-float64(k) / 5))} {
			want := T(math.Log1p(float64(x)))
			require.InDelta(h, want, apply(h.Log1pUnit, x), 2*ulp(want), x)
		}
	}
}

func TestLog1pPositive(t *testing.T) { everywhere(t, testLog1pPositive, testLog1pPositive) }

func testLog1pPositive[T Float](h *harness[T]) {
	huge := byPrecision[T](math.MaxFloat32, math.MaxFloat64)
	xs := []T{T(huge), T(huge / 2), T(huge / 3), 0.5 - byPrecision[T, T](0x1p-25, 0x1p-54)}
	for k := range 2000 {
		xs = append(xs, T(k)/300, T(math.Pow(huge/2, 2.05*h.rng.Float64()-1.05)))
	}
	logs := slices.Clone(xs)
	h.Log1pPositive(logs, logs)
	for i, x := range xs {
		want := T(math.Log1p(float64(x)))
		require.InDelta(h, want, logs[i], ulp(want), x)
	}
	for _, x := range []T{0, T(math.Inf(1)), T(math.NaN()), T(-math.NaN())} {
		h.same([]T{x}, []T{apply(h.Log1pPositive, x)})
	}
}
