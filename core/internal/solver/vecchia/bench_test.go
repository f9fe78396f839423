package vecchia

import (
	"testing"

	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

func BenchmarkGradient(b *testing.B) {
	p := problem(kernel.Matern32().Stretch(0.3, 0.4).Scale(2), 100_000)
	p.Noise = solver.Noise{0.1}
	s := bind(b.Context(), p, solver.Options{Neighbors: 20})
	for b.Loop() {
		s.Gradient(b.Context(), p, solver.Wanted{Noise: true})
	}
}

func BenchmarkBind(b *testing.B) {
	p := problem(kernel.Matern32(), 100_000)
	for b.Loop() {
		bind(b.Context(), p, solver.Options{Neighbors: 20})
	}
}
