package bridge

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/schema"
)

// predicting is a posterior of one output or of several.
type predicting interface {
	Predictive(ctx context.Context, x mat.Matrix, known gp.NewObservations) (gp.Predictive, error)
}

// onPredictive answers questions about new observations, or returns false if the job is none.
func (j *gpJob) onPredictive(p predicting) (_ schema.Arrays, isKnown bool) {
	predictive := func() gp.Predictive {
		known := gp.NewObservations{Noise: j.given.Vector("new_noise"), Exposure: j.given.Vector("new_exposure")}
		return fault.Must(p.Predictive(j.ctx, j.given["x"], known))
	}
	pair := func(first, second []float64, err error) (schema.Arrays, bool) {
		fault.Check(err)
		return schema.Arrays{"first": schema.Row(first), "second": schema.Row(second)}, true
	}
	switch j.Job {
	case "moments":
		return pair(predictive().Moments(j.ctx))
	case "interval":
		return pair(predictive().Interval(j.ctx, j.Level))
	case "mean_interval":
		return pair(predictive().MeanInterval(j.ctx, j.Level))
	case "latent_interval":
		if single, ok := p.(*gp.Posterior); ok {
			return pair(single.Interval(j.ctx, j.given["x"], j.Level))
		}
		return pair(predictive().MeanInterval(j.ctx, j.Level))
	case "log_density":
		logs, err := predictive().LogDensity(j.ctx, j.given.Vector("y"))
		return pair(logs, nil, err)
	}
	return nil, false
}
