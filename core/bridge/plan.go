package bridge

import (
	"encoding/json"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// Compile returns the lower.Plan for the expression in a listing. request is a
// lower.Request, with the Widths that calls are known to have.
func Compile(listing, request string) (_ string, err error) {
	defer fault.Recover(&err)
	var asked struct {
		lower.Request
		Widths map[string]int
	}
	fault.Check(json.Unmarshal([]byte(request), &asked))
	nodes := algebra.Nodes(algebra.ParseListing(listing, unclassed)...)
	answer := struct {
		*lower.Plan
		Error string `json:"error"`
	}{Plan: fault.Must(lower.Compile(nodes, asked.Request, asked.Widths))}
	if answer.Err != nil {
		answer.Error = answer.Err.Error()
	}
	return encode(answer)
}
