package tile

import "unsafe"

// Find returns the first element of a that matches. It is slow, and serves error messages.
func (a Array) Find(matches func(float64) bool) (value float64, found bool) {
	if len(a.Shape) == 0 {
		return a.First(), matches(a.First())
	}
	part := Array{ItemSize: a.ItemSize, Shape: a.Shape[1:], Strides: a.Strides[1:]}
	for k := 0; k < a.Shape[0] && !found && (k == 0 || a.Strides[0] != 0); k++ {
		part.Data = unsafe.Add(a.Data, k*a.Strides[0])
		value, found = part.Find(matches)
	}
	return value, found
}
