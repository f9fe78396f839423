package bridge

import (
	"context"

	"github.com/mercer-ml/mercer/core/internal/backend/cuda"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
)

func init() {
	// The part of a program that the host computes, or null if CUDA cannot take the program.
	registerJSON("cuda.module", func(_ context.Context, s scheduled, _ []tile.Array) any {
		if module := cuda.New(s.Program, s.Call); module != nil {
			return map[string]any{"host": module.Host, "maximum": module.TakesMaximum()}
		}
		return nil
	})

	// The launches for arrays of some shapes. Those come as JSON, in an array of bytes.
	type shapes struct {
		Arrays  []cuda.Array
		Lengths []int
	}
	register("cuda.plan", func(body string) handler {
		s := fromJSON[scheduled](body)
		module := cuda.New(s.Program, s.Call)
		return handlerFunc(func(_ context.Context, arrays []tile.Array) string {
			given := fromJSON[shapes](string(elements[byte](arrays[0])))
			return toJSON(module.Plan(given.Arrays, given.Lengths))
		})
	})
}
