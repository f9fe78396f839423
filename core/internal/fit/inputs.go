package fit

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// sampleRows bounds the rows that are followed through a kernel's transformations.
const sampleRows = 2000

// inputs are the data as some part of a kernel sees them.
type inputs struct {
	columns []column
	// isCircular marks the sines and cosines that a periodic kernel makes.
	isCircular bool
	// isSpherical marks points on a sphere, where no axis is special.
	isSpherical bool
}

// column is one column of inputs.
type column struct {
	// sample has the values at the first rows of the subsets' order.
	sample []float64
	// spread is the standard deviation, which is 0 for a constant column.
	mean, spread float64
	// source is the column of x that this is a shift and stretch of, or −1.
	source int
	// detail, if it is not 0, is a short length over which y varies, as a share of the spread.
	detail float64
}

// rawInputs describes the columns of x, as yet without samples.
func rawInputs(x *mat.Dense) inputs {
	n, width := x.Dims()
	in, values := inputs{columns: make([]column, width)}, make([]float64, n)
	for j := range in.columns {
		in.columns[j].source = j
		in.columns[j].mean, in.columns[j].spread = meanAndSpread(mat.Col(values, j, x))
	}
	return in
}

// sampled fills in the samples of raw inputs.
func (in inputs) sampled(x *mat.Dense, order []int) inputs {
	for j := range in.columns {
		for _, row := range order[:min(len(order), sampleRows)] {
			in.columns[j].sample = append(in.columns[j].sample, x.At(row, j))
		}
	}
	return in
}

func derivedColumn(sample []float64) column {
	mean, spread := meanAndSpread(sample)
	return column{sample: sample, mean: mean, spread: spread, source: -1}
}

// points returns up to rows of the sample.
func (in inputs) points(rows int) *mat.Dense {
	rows = min(rows, len(in.columns[0].sample))
	points := mat.NewDense(rows, len(in.columns), nil)
	for j, c := range in.columns {
		points.SetCol(j, c.sample[:rows])
	}
	return points
}

// varying counts the columns that are not constant.
func (in inputs) varying() (count int) {
	for _, c := range in.columns {
		if c.spread > 0 {
			count++
		}
	}
	return count
}

// squaredDistance measures each column by its spread, or by its detail if it has any.
func (in inputs) squaredDistance(a, b []float64) (sum float64) {
	for j := range in.columns {
		if c := &in.columns[j]; c.spread > 0 {
			difference := (a[j] - b[j]) / (c.spread * cmp.Or(c.detail, 1))
			sum += difference * difference
		}
	}
	return sum
}

// spacing returns a typical distance between a point and the nearest other one, by
// squaredDistance. It is the lower quartile, since only half of a subset keeps its neighbours.
func (in inputs) spacing() float64 {
	points := in.points(screenRows)
	n, _ := points.Dims()
	nearest := slices.Repeat([]float64{math.Inf(1)}, n)
	for i := range n {
		for j := range i {
			if square := in.squaredDistance(points.RawRowView(i), points.RawRowView(j)); square > 0 {
				nearest[i], nearest[j] = min(nearest[i], square), min(nearest[j], square)
			}
		}
	}
	slices.Sort(nearest)
	return math.Sqrt(nearest[n/4])
}

// selected returns some of the columns. Negative numbers count from the end.
func (in inputs) selected(numbers ...int) inputs {
	all := in.columns
	in.columns = nil
	for _, j := range numbers {
		in.columns = append(in.columns, all[(j+len(all))%len(all)])
	}
	return in
}

// mapped returns (in − shift)/stretch, where either has one value or one for each column.
func (in inputs) mapped(shift, stretch []float64) inputs {
	in.columns = slices.Clone(in.columns)
	for j := range in.columns {
		c, offset, length := &in.columns[j], shift[j%len(shift)], stretch[j%len(stretch)]
		c.sample = slices.Clone(c.sample)
		floats.AddConst(-offset, c.sample)
		floats.Scale(1/length, c.sample)
		c.mean, c.spread = (c.mean-offset)/length, c.spread/math.Abs(length)
	}
	return in
}

// below returns the inputs that the operands of n see, if arg is its first argument.
// A covariance is symmetric, so the side of x stands for both.
func (in inputs) below(ctx context.Context, n *algebra.Node, arg *algebra.Arg) inputs {
	if arg.Form == algebra.None {
		return in
	}
	switch n.Kind {
	case algebra.Shifted:
		return in.mapped(arg.Values, []float64{1})
	case algebra.Stretched:
		return in.mapped([]float64{0}, arg.Values)
	case algebra.Selected:
		return in.selected(arg.Ints()...)
	case algebra.Periodic:
		circle := inputs{isCircular: true}
		for _, wave := range []func(float64) float64{math.Sin, math.Cos} {
			for j, c := range in.columns {
				sample := make([]float64, len(c.sample))
				for i, v := range c.sample {
					sample[i] = wave(2 * math.Pi * v / arg.Values[j%len(arg.Values)])
				}
				circle.columns = append(circle.columns, derivedColumn(sample))
			}
		}
		return circle
	case algebra.Transformed, algebra.Spherical:
		image := solver.ViewUnder(n).Of(ctx, in.points(sampleRows))
		_, width := image.Dims()
		in = inputs{isSpherical: n.Kind == algebra.Spherical}
		for j := range width {
			in.columns = append(in.columns, derivedColumn(mat.Col(nil, j, image)))
		}
	}
	return in
}
