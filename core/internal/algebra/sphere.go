package algebra

import (
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Spherical takes longitudes and latitudes in degrees to points in space, on a sphere of
// some radius. Distances are then chords, with which every kernel stays a covariance.
var Spherical = new(Kind)

func init() {
	define(Spherical, Kind{
		Name: "Spherical", Kids: 1, Traits: Symmetric,
		Args:  []Spec{{Name: "radius", Type: Option, Domain: formula.Positive}},
		show:  infix(" sphere ", `\ \mathrm{sphere}\ `),
		build: func(_ bool, kids []*Node, args []Arg) *Node { return wrap(Spherical, kids[0], args, nil) },
		Lower: mapInputs(onSphere),
	})
}

func onSphere(s Scope, k int, p distance.Points) distance.Points {
	if p.Width() != 2 {
		fault.Raisef("spherical needs 2 columns, longitude and then latitude, got %d: select them", p.Width())
	}
	latitude := p.Value().Take(1).Stop()
	s.Require(s.Const(90).IfLess(latitude.Abs(), latitude, s.Const(0)),
		"spherical needs longitude and then latitude in degrees, so its second column must be from -90 to 90")
	angles := p.Phase(s.Const(360))
	sines, cosines := angles.SinPi(), angles.CosPi()
	ofParallel := cosines.Take(1)
	return distance.Of(formula.Concat(ofParallel.Mul(cosines.Take(0)), ofParallel.Mul(sines.Take(0)), sines.Take(1)).Times(s.Option(k)))
}
