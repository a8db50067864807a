package checkpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKeysMatchStoredFormat(t *testing.T) {
	assert.Equal(t, "mongo_cdc.a%2Fb.caf%C3%A9", BuildKey("a/b", "café", false))
	assert.Equal(t, "mongo_cdc.default.shop.only", BuildKey("default", "shop", true))
	assert.Equal(t, "inventory.a%2Fb", buildInventoryKey("a/b"))
	assert.Equal(t, "resync.a%2Fb", buildResyncKey("a/b"))
}
