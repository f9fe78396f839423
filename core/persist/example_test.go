package persist_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/persist"
)

// The file comes from Python's mercer.save.
func ExampleLoad() {
	ctx := context.Background()
	post, err := persist.Load[*gp.Posterior](ctx, "testdata/version1.mercer")
	if err != nil {
		log.Fatal(err)
	}
	mean, variance, err := post.Predict(ctx, mat.NewDense(2, 1, []float64{0.5, 7}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v\n%.3f %.3f\n", post.Prior.Kernel, mean, variance)
	// Output:
	// 2 * (Matern52() > 1.5) + 0.5 * Linear()
	// [0.412 -0.886] [0.107 3.637]
}
