//go:build soak

package catalog_test

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestSoakEraseFinishesAfterFaultAtEachRequest(t *testing.T) {
	for _, kind := range []storagetest.CatalogKind{storagetest.PostgresCatalog, storagetest.GlueCatalog} {
		t.Run(string(kind), func(t *testing.T) { testErasureFaults(t, kind, 1) })
	}
}
