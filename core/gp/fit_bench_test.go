package gp_test

import (
	"fmt"
	"testing"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
)

func BenchmarkDefaultFit(b *testing.B) {
	for _, n := range []int{280, 1000} {
		x, y := observations(n, 8)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				post := must(gp.GP{Kernel: kernel.Matern52()}.Fit(b.Context(), x, y, nil))
				b.ReportMetric(float64(post.Search.Evaluations), "evaluations")
			}
		})
	}
}
