package kernel_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/kernel"
)

func Example() {
	k := kernel.EQ().Stretch(2).Scale(3).Add(kernel.Delta().Scale(0.1))
	covariance, err := k.Pairwise(context.Background(), mat.NewVecDense(3, []float64{0, 1, 2}), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v\n%.3f\n", k, mat.Formatted(covariance))
	// Output:
	// 3 * (EQ() > 2) + 0.1 * Delta()
	// ⎡3.100  2.647  1.820⎤
	// ⎢2.647  3.100  2.647⎥
	// ⎣1.820  2.647  3.100⎦
}

func ExampleKernel_PairwiseTo() {
	x, covariance := mat.NewVecDense(2, []float64{0, 1}), mat.NewDense(2, 2, nil)
	for _, length := range []float64{1, 2} {
		if err := kernel.Matern12().Stretch(length).PairwiseTo(context.Background(), covariance, x, nil); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.4f\n", covariance.At(0, 1))
	}
	// Output:
	// 0.3679
	// 0.6065
}

func ExampleKernel_Gradient() {
	k, x := kernel.Matern52().Stretch(1), mat.NewVecDense(3, []float64{0, 0, 1})
	ones := mat.NewDense(3, 3, []float64{1, 1, 1, 1, 1, 1, 1, 1, 1})
	gradient, err := k.Gradient(context.Background(), x, nil, ones)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %.12f\n", k.Params()[0].Name, gradient[0])
	// Output: stretch: 2.305761551541
}
