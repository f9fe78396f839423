package bridge

import (
	"encoding/json"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/structure"
)

// MatrixRecipe returns the steps of an operation on structured matrices. The
// request and the recipe are those of core/internal/structure, as JSON.
func MatrixRecipe(request string) (_ string, err error) {
	defer fault.Recover(&err)
	var decoded structure.Request
	fault.Check(json.Unmarshal([]byte(request), &decoded))
	return encode(fault.Must(structure.Record(decoded)))
}
