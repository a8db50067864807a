package cli

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
)

// readErrorHandler is a slog.Handler that stops the pipeline when an input fails to read a file to its end. Benthos
// only logs that error, skips the rest of the file, and exits with code 0.
type readErrorHandler struct {
	isEnabled    atomic.Bool
	stopPipeline func(error)
}

func (h *readErrorHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError && h.isEnabled.Load()
}

func (h *readErrorHandler) Handle(_ context.Context, record slog.Record) error {
	if cause, ok := compat.ParseReadFailure(record.Message); ok {
		const remedy = "Check the path and the file; for a line that is too long, raise the scanner's " +
			"max_buffer_size. Then run again."
		h.stopPipeline(fatal.New(fatal.InputFailed, errors.New(cause), remedy))
	}
	return nil
}

func (h *readErrorHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h *readErrorHandler) WithGroup(string) slog.Handler      { return h }
