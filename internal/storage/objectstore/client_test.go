package objectstore

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunRequestTimeoutIsNotReportedAsCancellation(t *testing.T) {
	client, err := NewClient(t.Context(), "warehouse", map[string]string{timeoutProperty: "1ms"}, Redactor{})
	require.NoError(t, err)
	err = client.RunRequest(t.Context(), func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorContains(t, err, "request timed out after 1ms (property kyma.request-timeout)")
	assert.NotErrorIs(t, err, context.Canceled)
}

func TestNewClientIgnoresEmptyProperties(t *testing.T) {
	client, err := NewClient(t.Context(), "warehouse", map[string]string{"token": "", "prefix": "a"}, Redactor{})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"prefix": "a"}, client.Properties())
}
