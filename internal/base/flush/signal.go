// Package flush lets an input signal to an output that it is blocked on acks.
//
// Without the signal, an output that batches by time would buffer rows until its interval expires, although the
// input, which is blocked or finished, cannot send more.
package flush

import "sync"

// Signal is raised while at least one input is blocked. The zero value is ready for use.
type Signal struct {
	mu            sync.Mutex
	waiterCount   int
	raisedChannel chan struct{}
}

// Raise raises the signal until lower is called.
func (s *Signal) Raise() (lower func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiterCount++
	if s.waiterCount == 1 {
		close(s.getChannel())
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiterCount--
		if s.waiterCount == 0 {
			s.raisedChannel = nil
		}
	})
}

// Raised returns a channel that is closed once the signal is raised.
func (s *Signal) Raised() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.getChannel()
}

func (s *Signal) getChannel() chan struct{} {
	if s.raisedChannel == nil {
		s.raisedChannel = make(chan struct{})
	}
	return s.raisedChannel
}
