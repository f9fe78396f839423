package statespace

import (
	"context"
	"errors"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/search"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/internal/solver/dense"
)

// harmonic is the solver for a periodic kernel, whose state grows as a fit shortens its
// length. Where the state has grown too long, a dense factor gives the likelihood. Being
// a [solver.Adaptive], it is bound anew before the fit conditions.
type harmonic struct {
	kalman
	// isForced says that it was bound although it did not pay.
	isForced bool
	dense    solver.Solver
}

func (h *harmonic) Likelihood(ctx context.Context, p solver.Problem) solver.Likelihood {
	return h.best(ctx, p).Likelihood(ctx, p)
}

func (h *harmonic) Gradient(ctx context.Context, p solver.Problem, wanted solver.Wanted) (solver.Likelihood, solver.Gradient) {
	return h.best(ctx, p).Gradient(ctx, p, wanted)
}

// IsStale is never so, since both ways are exact.
func (*harmonic) IsStale(context.Context, solver.Problem) bool { return false }

func (h *harmonic) best(ctx context.Context, p solver.Problem) solver.Solver {
	if suits(p.Kernel, p.X) && (h.isForced || pays(p)) {
		return h.kalman
	}
	if h.dense == nil {
		if err := h.bindDense(ctx, p); err != nil {
			fault.Raise(errors.Join(err, search.ErrInfeasible))
		}
	}
	return h.dense
}

func (h *harmonic) bindDense(ctx context.Context, p solver.Problem) (err error) {
	defer fault.Recover(&err)
	h.dense = dense.Method.Bind(ctx, p, solver.Options{})
	return nil
}
