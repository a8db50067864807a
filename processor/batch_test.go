package processor

import (
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/redact"
)

func TestDecodeErrorNamesFailingProcessor(t *testing.T) {
	for _, testCase := range []struct {
		component    string
		spec         *service.ConfigSpec
		newProcessor service.BatchProcessorConstructor
	}{
		{"kyma_flatten", newFlattenSpec(), newFlattenProcessor},
		{"schema_evolve", newEvolveSpec(), newEvolveProcessor},
	} {
		t.Run(testCase.component, func(t *testing.T) {
			parsedConfig, err := testCase.spec.ParseYAML("{}", nil)
			require.NoError(t, err)
			processor, err := testCase.newProcessor(parsedConfig, service.MockResources())
			require.NoError(t, err)
			batches, err := processor.ProcessBatch(t.Context(), service.MessageBatch{service.NewMessage([]byte("["))})
			require.NoError(t, err)
			var safeErr *redact.SafeError
			require.ErrorAs(t, batches[0][0].GetError(), &safeErr)
			assert.Equal(t, testCase.component, safeErr.Component)
		})
	}
}
