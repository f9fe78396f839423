package bridge

import (
	"context"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

type compileRequest struct {
	lower.Request
	Listing string
	Widths  map[string]int
}

func init() {
	registerJSON("expression.compile", func(_ context.Context, asked compileRequest, _ []tile.Array) any {
		nodes := algebra.Nodes(algebra.ParseListing(asked.Listing, unclassed)...)
		answer := struct {
			*lower.Plan
			Error string `json:"error"`
		}{Plan: fault.Must(lower.Compile(nodes, asked.Request, asked.Widths))}
		if answer.Err != nil {
			answer.Error = answer.Err.Error()
		}
		return answer
	})
}
