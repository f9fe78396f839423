package bridge

import (
	"encoding/json"
	"sync"

	"github.com/mercer-ml/mercer/core/bridge/fortran"
)

var useLAPACK sync.Once

// UseLAPACK backs linear algebra with the routines whose addresses are given
// by name, in JSON. Only the first call has an effect.
func UseLAPACK(addresses string) (bool, error) {
	var routines fortran.Routines
	if err := json.Unmarshal([]byte(addresses), &routines); err != nil {
		return false, err
	}
	useLAPACK.Do(func() { fortran.Use(routines) })
	return true, nil
}
