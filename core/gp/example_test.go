package gp_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
)

// wave is sin x at n points from 0 to 10, off by 0.1 in turn to either side.
func wave(n int) (*mat.Dense, []float64) {
	x, y := floats.Span(make([]float64, n), 0, 10), make([]float64, n)
	for i := range y {
		y[i] = math.Sin(x[i]) + 0.1*float64(1-i%2*2)
	}
	return mat.NewDense(n, 1, x), y
}

func ExampleGP_Fit() {
	ctx := context.Background()
	x, y := wave(100)
	prior := gp.GP{Kernel: kernel.EQ().Stretch(1).Variance(1), Noise: gp.Noise{Variance: 1}}
	post, err := prior.Fit(ctx, x, y, nil)
	if err != nil {
		log.Fatal(err)
	}
	mean, variance, err := post.Predict(ctx, mat.NewDense(1, 1, []float64{math.Pi / 2}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("f(π/2) = %.1f ± %.2f, with noise of %.1f\n", mean[0], math.Sqrt(variance[0]), math.Sqrt(post.Prior.Noise.Variance))
	// Output: f(π/2) = 1.0 ± 0.03, with noise of 0.1
}

// With inducing points, time and memory grow only in proportion to the data.
func ExampleGP_ChooseInducing() {
	ctx := context.Background()
	x, y := wave(100_000)
	prior := gp.GP{Kernel: kernel.EQ(), Noise: gp.Noise{Variance: 0.01}}
	z, err := prior.ChooseInducing(ctx, x, 20, 0)
	if err != nil {
		log.Fatal(err)
	}
	post, err := prior.Condition(ctx, x, y, &gp.Options{Method: gp.Inducing, Inducing: z})
	if err != nil {
		log.Fatal(err)
	}
	slope, err := post.Mean().Diff(0).Eval(ctx, mat.NewDense(1, 1, []float64{math.Pi}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("f′(π) = %.2f\n", slope[0])
	// Output: f′(π) = -1.00
}
