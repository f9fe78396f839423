package matrix_test

import (
	"fmt"
	"log"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/matrix"
)

// The covariance of a straight line through a million noisy points is solved in
// O(n) time and memory.
func Example() {
	const n = 1_000_000
	x := mat.NewDense(n, 1, floats.Span(make([]float64, n), -1, 1))
	y := mat.NewVecDense(n, floats.Span(make([]float64, n), -2, 4))

	line, err := matrix.Add(matrix.NewLowRank(x, nil, []float64{2}), matrix.NewConstant(1, n, n))
	if err != nil {
		log.Fatal(err)
	}
	covariance, err := matrix.Add(line, mat.NewDiagDense(n, slices.Repeat([]float64{0.1}, n)))
	if err != nil {
		log.Fatal(err)
	}
	weights, err := matrix.Solve(covariance, y)
	if err != nil {
		log.Fatal(err)
	}

	_, lowRank := covariance.(*matrix.Woodbury).Terms()
	fmt.Println("rank", lowRank.Rank())
	fmt.Printf("slope %.4f\n", 2*mat.Dot(x.ColView(0), weights.(*mat.Dense).ColView(0)))
	fmt.Printf("intercept %.4f\n", mat.Sum(weights))
	// Output:
	// rank 2
	// slope 3.0000
	// intercept 1.0000
}
