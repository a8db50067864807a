//go:build soak

package catalog_test

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestSoakDropFinishesAfterInterruptionAtEachRequest(t *testing.T) {
	for _, kind := range []storagetest.CatalogKind{
		storagetest.PostgresCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog,
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			testInterruptedDrop(t, kind, 1)
		})
	}
}
