// This program is built as a module of its own. It loads a posterior, answers
// each line of points with its predictions, and at the end saves the posterior again.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/persist"
)

func main() {
	if err := serve(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, from, to string) error {
	post, err := persist.Load[*gp.Posterior](ctx, from)
	if err != nil {
		return err
	}
	_, width := post.Points.Dims()
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var points []float64
		if err := in.Decode(&points); errors.Is(err, io.EOF) {
			return persist.Save(ctx, to, post)
		} else if err != nil {
			return err
		}
		mean, variance, err := post.Predict(ctx, mat.NewDense(len(points)/width, width, points))
		if err != nil {
			return err
		}
		if err := out.Encode([][]float64{mean, variance}); err != nil {
			return err
		}
	}
}
