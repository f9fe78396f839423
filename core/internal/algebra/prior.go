package algebra

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/mercer-ml/mercer/core/internal/family"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Prior is the distribution of a parameter before any data. It is never changed once made.
type Prior struct {
	Family family.Name
	// Args are the family's arguments. Each has one value, or one for each of the parameter's.
	Args [][]float64
}

// Check returns what is wrong with p as the prior of a parameter with width values.
// A nil prior is valid.
func (p *Prior) Check(name string, width int) error {
	if p == nil {
		return nil
	}
	if !p.Family.Exists() {
		return fmt.Errorf("the prior of %s must be one of Mercer's distributions, got the family %q", name, p.Family)
	}
	arguments := p.Family.Family().Arguments
	if len(p.Args) != len(arguments) {
		return fmt.Errorf("the %s prior of %s must have %d arguments, got %d", p.Family, name, len(arguments), len(p.Args))
	}
	for k, argument := range arguments {
		what := fmt.Sprintf("%s in the prior of %s", argument.Name, name)
		if count := len(p.Args[k]); count != 1 && count != width {
			return fmt.Errorf("%s must be one number, or one for each of its %d values, got %d", what, width, count)
		}
		if err := cmp.Or(argument.Domain, formula.Finite).Check(what, p.Args[k]); err != nil {
			return err
		}
	}
	return nil
}

// Entry returns the prior of value k of the parameter.
func (p *Prior) Entry(k int) *Prior {
	if p == nil {
		return nil
	}
	entry := &Prior{Family: p.Family}
	for _, arg := range p.Args {
		entry.Args = append(entry.Args, []float64{arg[k%len(arg)]})
	}
	return entry
}

// Token writes p for a host or a file, as in "normal;0,1;2". That of a nil prior is empty.
func (p *Prior) Token() string {
	if p == nil {
		return ""
	}
	text := []byte(p.Family)
	for _, arg := range p.Args {
		separator := byte(';')
		for _, v := range arg {
			text, separator = strconv.AppendFloat(append(text, separator), v, 'e', -1, 64), ','
		}
	}
	return string(text)
}

// ParsePrior reads what Token wrote.
func ParsePrior(token string) *Prior {
	if token == "" {
		return nil
	}
	p := &Prior{Family: family.Name(cut(&token, ';'))}
	for arg := range strings.SplitSeq(token, ";") {
		p.Args = append(p.Args, ParseArg("v"+arg, nil).Values)
	}
	return p
}
