package linalg

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func BenchmarkFactorizeAndInvert(b *testing.B) {
	for _, n := range []int{100, 521, 2000} {
		a, work := mat.NewDense(n, n, nil), mat.NewDense(n, n, nil)
		a.Apply(func(i, j int, _ float64) float64 { return 1 / (1 + math.Abs(float64(i-j))) }, a)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				work.Copy(a)
				factor, err := Factorize(b.Context(), work)
				require.NoError(b, err)
				factor.Invert(b.Context())
			}
		})
	}
}
