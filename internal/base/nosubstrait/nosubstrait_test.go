package nosubstrait_test

import (
	"testing"

	_ "github.com/apache/iceberg-go/table" // for its initialization
	"github.com/stretchr/testify/assert"
	"github.com/substrait-io/substrait-go/v8/extensions"

	_ "github.com/kyma-connect/kyma-connect/internal/base/nosubstrait"
)

func TestIcebergInitializesWithEmptyCollection(t *testing.T) {
	collection := extensions.GetDefaultCollectionWithNoError()
	assert.True(t, collection.URILoaded("extension:apache.iceberg:functions_set"), "iceberg-go uses this collection")
	assert.False(t, collection.URNLoaded(extensions.SubstraitDefaultURNPrefix+"functions_boolean"))
}
