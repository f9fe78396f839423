package vecchia

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// space is where distance says how much a kernel's values differ. Its axes are the
// inputs as the kernel's leaves see them, below their stretches and other changes, each
// weighted by its leaf's standard deviation (after Katzfuss, Guinness and Lawrence 2022).
type space struct {
	views []solver.View
	axes  []axis
}

// axis is (a column of a view − origin)·scale.
type axis struct {
	view, column  int
	origin, scale float64
	// share is how far the data reach along it, relative to the longest axis.
	share float64
}

// mostAxes bounds the cost of a search for kernels of very many parts.
const mostAxes = 64

// newSpace returns the space of k, and the points x in it, where they span about 1.
func newSpace(ctx context.Context, k kernel.Kernel, x *mat.Dense) (space, *mat.Dense) {
	var s space
	// Each axis has its values at x, within ±1, and how far it is stretched from that.
	var columns [][]float64
	var extents []float64
	eachLeaf(treeOf(k).Root, nil, 1, func(view solver.View, variance float64) {
		features := view.Of(ctx, x)
		for c := range linalg.Cols(features) {
			column := mat.Col(nil, c, features)
			origin := column[0]
			floats.AddConst(-origin, column)
			reach := floats.Norm(column, math.Inf(1))
			extent := reach * math.Sqrt(variance)
			if !(extent > 0) || solver.IsNotFinite(extent) || solver.IsNotFinite(1/reach) {
				continue
			}
			floats.Scale(1/reach, column)
			// The terms of a sum often see the same column at different lengths.
			isSame := func(other []float64) bool { return floats.EqualApprox(column, other, 1e-6) }
			if same := slices.IndexFunc(columns, isSame); same >= 0 {
				extents[same] = math.Hypot(extents[same], extent)
			} else if len(columns) < max(mostAxes, linalg.Cols(x)) {
				s.axes = append(s.axes, axis{len(s.views), c, origin, 1 / reach, 1})
				columns, extents = append(columns, column), append(extents, extent)
			}
		}
		s.views = append(s.views, view)
	})
	points := mat.NewDense(linalg.Rows(x), max(len(columns), 1), nil)
	for j, column := range columns {
		share := extents[j] / slices.Max(extents)
		s.axes[j].scale, s.axes[j].share = s.axes[j].scale*share, share
		floats.Scale(share, column)
		points.SetCol(j, column)
	}
	return s, points
}

// resembles reports whether neighbours in s are nearly as good in another space of the same points.
func (s space) resembles(other space) bool {
	const mostRatio, negligible = 1.25, 1e-4
	return slices.EqualFunc(s.axes, other.axes, func(a, b axis) bool {
		return max(a.share, b.share) <= max(mostRatio*min(a.share, b.share), negligible)
	})
}

// place returns other points in the space.
func (s space) place(ctx context.Context, x *mat.Dense) *mat.Dense {
	// Beyond this, squared distances would overflow.
	const farthest = 1e100
	points := mat.NewDense(linalg.Rows(x), max(len(s.axes), 1), nil)
	var features *mat.Dense
	for j, a := range s.axes {
		if j == 0 || a.view != s.axes[j-1].view {
			features = s.views[a.view].Of(ctx, x)
		}
		for i := range linalg.Rows(x) {
			points.Set(i, j, min(max((features.At(i, a.column)-a.origin)*a.scale, -farthest), farthest))
		}
	}
	return points
}

// eachLeaf visits the leaves of n that vary, with what they are multiplied by. changes
// are those of the inputs above n, outermost first.
func eachLeaf(n *algebra.Node, changes []*algebra.Node, weight float64, visit func(view solver.View, variance float64)) {
	switch {
	case n.Kind == algebra.Zero || n.Kind == algebra.One:
	case n.Kind.Kids == 0:
		visit(solver.ViewUnder(changes...), weight*amplitude(n)*steepness(n))
	case n.Kind == algebra.Sum:
		for _, term := range n.Operands(algebra.Sum) {
			eachLeaf(term, changes, weight, visit)
		}
	case n.Kind == algebra.Product:
		variance := varianceOf(n)
		for _, factor := range n.Operands(algebra.Product) {
			eachLeaf(factor, changes, weight*variance/varianceOf(factor), visit)
		}
	default:
		if n.Kind.ChangesInputs() {
			changes = append(slices.Clip(changes), n)
		}
		for _, kid := range n.Kids() {
			eachLeaf(kid, changes, weight*amplitude(n), visit)
		}
	}
}

// varianceOf is the rough size of n, if that of each leaf is its amplitude.
func varianceOf(n *algebra.Node) float64 {
	kids, variance := n.Kids(), 0.0
	if n.Kind == algebra.Sum || n.Kind == algebra.Product {
		kids = n.Operands(n.Kind)
	}
	if n.Kind == algebra.Product || len(kids) == 0 {
		variance = 1
	}
	for _, kid := range kids {
		if n.Kind == algebra.Product {
			variance *= varianceOf(kid)
		} else {
			variance += varianceOf(kid)
		}
	}
	return variance * amplitude(n)
}

// amplitude is what the arguments of n itself multiply it by.
func amplitude(n *algebra.Node) float64 {
	return productOver(n, algebra.Role.Power)
}

// steepness is one over the square of a length that a leaf has among its own arguments.
func steepness(n *algebra.Node) float64 {
	powers := map[algebra.Role]float64{algebra.Length: -2, algebra.Period: -2, algebra.Frequency: 2}
	return productOver(n, func(role algebra.Role) float64 { return powers[role] })
}

// productOver multiplies the sizes of the arguments of n, each to a power for its role.
func productOver(n *algebra.Node, power func(algebra.Role) float64) float64 {
	product := 1.0
	for k, arg := range n.Args {
		if p := power(n.Spec(k).Role); p != 0 && len(arg.Values) > 0 {
			product *= math.Pow(floats.Norm(arg.Values, math.Inf(1)), p)
		}
	}
	return product
}
