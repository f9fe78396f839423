package fit

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/periodogram"
)

// choices is how many periods, or locations, are tried.
const choices = 5

// setFrequencies sets the values of one periodic part from periodograms: one for each
// column, or one for all from the column with the strongest peak.
func (s *starter) setFrequencies(values []float64, in inputs, convert func(frequency float64) float64) {
	for k := range values {
		columns := in.columns
		if len(values) > 1 {
			columns = columns[k : k+1]
		}
		var peaks []periodogram.Peak
		for _, c := range columns {
			if own := s.peaksOf(c); len(own) > 0 && (peaks == nil || own[0].Power > peaks[0].Power) {
				peaks = own
			}
		}
		if peaks != nil {
			values[k] = convert(chooseFrequency(peaks, s.waves, s.choice))
		}
	}
	s.waves++
}

// chooseFrequency gives successive waves of a kernel successive peaks, from the one that
// choice names. The last choices suppose that the peak is a harmonic of the true frequency.
func chooseFrequency(peaks []periodogram.Peak, wave, choice int) float64 {
	const peakChoices = 3
	if choice >= peakChoices {
		return peaks[wave%len(peaks)].Frequency / float64(2+choice-peakChoices)
	}
	return peaks[(wave+choice)%len(peaks)].Frequency
}

// peaksOf returns the peaks of y along a column, in that column's units.
func (f *Fit) peaksOf(c column) []periodogram.Peak {
	const most = 16
	if c.spread == 0 {
		return nil
	}
	if c.source < 0 {
		y := make([]float64, len(c.sample))
		for i := range y {
			y[i] = f.residual[f.order[i]]
		}
		return periodogram.Peaks(c.sample, y, most)
	}
	if _, isKnown := f.peaks[c.source]; !isKnown {
		f.peaks[c.source] = periodogram.Peaks(mat.Col(nil, c.source, f.x), f.residual, most)
	}
	peaks := slices.Clone(f.peaks[c.source])
	for k := range peaks {
		peaks[k].Frequency *= f.inputs.columns[c.source].spread / c.spread
	}
	return peaks
}
