package streamstate

import (
	"context"
	"slices"
)

// PreflightCheck is a read-only check for the errors with which a component would stop when it starts.
type PreflightCheck struct {
	Component string
	Run       func(context.Context) error
}

// AddPreflightCheck registers a check for the doctor command. A component's constructor calls it. It does nothing
// unless Host.PreflightOnly is set, since a check would retain its component after the stream is replaced.
func (p *Pipeline) AddPreflightCheck(component string, run func(context.Context) error) {
	if !p.Host.PreflightOnly {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.preflightChecks = append(p.preflightChecks, PreflightCheck{Component: component, Run: run})
}

// PreflightChecks returns the registered checks, in order of registration.
func (p *Pipeline) PreflightChecks() []PreflightCheck {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.preflightChecks)
}
