package loss_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/loss"
)

// Two rows of x are measured against one y.
func ExampleLp_Gradient() {
	x, y := []float64{4, 5, 1, 3}, []float64{1, 1}
	byX := make([]float64, len(x))
	value, err := loss.Lp[float64]{Ord: 2, Width: 2}.Gradient(context.Background(), byX, nil, x, y)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f %.1f\n", value, byX)
	// Output: 7.0 [0.6 0.8 0.0 1.0]
}

func ExampleGaussianKL() {
	posterior := dist.Normal([]float64{0, 0}, []float64{1, 2})
	prior := dist.Normal([]float64{0}, []float64{2})
	each := make([]float64, 2)
	if err := loss.GaussianKL[float64]().Each(context.Background(), each, posterior, prior); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.6f\n", each)
	// Output: [0.318147 0.000000]
}

// Gradient descent finds the Gaussian nearest to a Laplace distribution, whose
// σ is √(π/2).
func ExampleSampledKL() {
	mu, sigma := []float32{0}, []float32{3}
	bySigma := make([]float32, 1)
	posterior, prior := dist.Normal(mu, sigma), dist.Laplace(mu, []float32{1})
	kl := loss.SampledKL[float32](100_000)
	for kl.Seed = range uint64(50) {
		if _, err := kl.Gradient(context.Background(), [][]float32{nil, bySigma}, nil, posterior, prior); err != nil {
			log.Fatal(err)
		}
		sigma[0] -= 0.5 * bySigma[0]
	}
	fmt.Printf("%.2f\n", sigma[0])
	// Output: 1.25
}
