package divergence

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/family"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// Slices is a call on slices, each with a value for every element or one for all.
type Slices[T simd.Float] struct {
	// Spec needs only the measure, the families and Softplus.
	Spec
	Args [][]T
	// Grads receive the total's gradients by the arguments at their positions,
	// where they are not nil.
	Grads [][]T

	Alpha   float64
	Samples int
	Seed    uint64
	// Mean makes the total a mean.
	Mean bool
}

// Sum returns the total.
func (c Slices[T]) Sum(ctx context.Context) (float64, error) {
	c.Total = true
	return c.run(ctx, nil)
}

// Into writes the elements.
func (c Slices[T]) Into(ctx context.Context, each []T) error {
	c.Mean = false
	_, err := c.run(ctx, each)
	return err
}

func (c Slices[T]) run(ctx context.Context, each []T) (float64, error) {
	count, err := c.count(len(each))
	if err != nil {
		return 0, err
	}
	c.Args = slices.Clone(c.Args)
	if err := memory.Separate(c.Args, append(slices.Clip(c.Grads), each)...); err != nil {
		return 0, err
	}
	var numbers []float64
	var operands, gradients []tile.Array
	for k, arg := range c.Args {
		wanted := k < len(c.Grads) && c.Grads[k] != nil
		// The first array sets the precision.
		if len(arg) == 1 && !wanted && k > 0 {
			numbers = append(numbers, float64(arg[0]))
			continue
		}
		if wanted {
			c.Gradients |= 1 << len(operands)
			gradients = append(gradients, tile.Column(c.Grads[k]))
		}
		c.Arrays |= 1 << k
		operands = append(operands, tile.Column(arg))
	}
	if !c.Total {
		operands = append(operands, tile.Column(each))
	}
	weight := 1 / float64(c.Samples)
	if c.Mean {
		weight /= float64(count)
	}
	// Neighbouring seeds must not give neighbouring keys.
	key := rand.NewPCG(c.Seed, 0).Uint64()
	return c.Spec.Run(ctx, NewParams(numbers, c.Alpha, weight, key, c.Samples), append(operands, gradients...)...)
}

// count checks the call, and returns the number of elements.
func (c Slices[T]) count(outputs int) (int, error) {
	for _, name := range []family.Name{c.Posterior, c.Prior} {
		if !name.Exists() && (name != "" || c.Posterior == "") {
			return 0, fmt.Errorf("a distribution must come from package dist, got the family %q", name)
		}
	}
	arguments, count := c.Arguments(), 1
	switch {
	case len(c.Args) != len(arguments):
		return 0, fmt.Errorf("expected %d arguments in all, got %d", len(arguments), len(c.Args))
	case c.Alpha < 0 || c.Alpha > 1 || math.IsNaN(c.Alpha):
		return 0, fmt.Errorf("alpha must be from 0 to 1, got %v", c.Alpha)
	case c.Samples < 1:
		return 0, fmt.Errorf("samples must be at least 1, got %d", c.Samples)
	case !c.Total:
		count = outputs
	}
	for k, arg := range c.Args {
		if count == 1 && c.Total {
			count = len(arg)
		}
		if len(arg) != 1 && len(arg) != count {
			return 0, fmt.Errorf("%s must have length 1 or %d, got %d", arguments[k].Name, count, len(arg))
		}
		if k < len(c.Grads) && c.Grads[k] != nil && len(c.Grads[k]) != len(arg) {
			return 0, fmt.Errorf("the gradient of %s must have length %d, got %d", arguments[k].Name, len(arg), len(c.Grads[k]))
		}
	}
	return count, nil
}
