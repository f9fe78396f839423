package tile

import "github.com/mercer-ml/mercer/core/internal/vec"

const gramWidth = 32

type gram[T vec.Float] struct{}

func (g *gram[T]) reset()     {}
func (g *gram[T]) moved(bool) {}

func (m *machine[T]) gramSqDist(*value, []T, *vec.Pairs[T]) bool { return false }
