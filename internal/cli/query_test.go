package cli

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCancellationUnblocksAWrite(t *testing.T) {
	pipeReader, pipeWriter := io.Pipe()
	defer pipeReader.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := cancelableWriter{ctx, pipeWriter}.Write([]byte("row"))
	assert.ErrorIs(t, err, context.Canceled)
}
