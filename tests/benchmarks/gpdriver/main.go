// Command gpdriver lets the Python benchmarks time Go's own interface beside the
// peers. It loads a posterior, and for each line of input repeats a job on its
// prior and data: "gradient" or "fit".
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/persist"
)

func main() {
	ctx := context.Background()
	post := must(persist.Load[*gp.Posterior](ctx, os.Args[1]))
	g, x, y := post.Prior, post.Points, post.Observations
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var result []float64
		if in.Text() == "fit" {
			result = []float64{must(g.Fit(ctx, x, y, nil)).LogMarginalLikelihood}
		} else {
			likelihood := must(g.Gradient(ctx, x, y, nil))
			result = append([]float64{likelihood.Value}, likelihood.Gradient...)
		}
		must(os.Stdout.Write(append(must(json.Marshal(result)), '\n')))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
