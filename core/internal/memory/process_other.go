//go:build !linux

package memory

import "math"

func processLimit() float64 { return math.Inf(1) }

func processRoom() float64 { return math.Inf(1) }
