package bridge

import (
	"context"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

// scheduled is a program, and how it is called on a framework's tensors.
type scheduled struct {
	Program *formula.Program
	schedule.Call
}

func init() {
	registerJSON("schedule.program", func(_ context.Context, s scheduled, _ []tile.Array) any {
		return schedule.NewReplay(s.Program, s.Call)
	})

	// The body of a function that a program calls, or of one of its derivatives.
	type function struct {
		Function formula.Function
		Arity    int
		Single   bool
	}
	registerJSON("schedule.function", func(_ context.Context, f function, _ []tile.Array) any {
		return schedule.FunctionReplay(f.Function, f.Arity, f.Single)
	})
}
