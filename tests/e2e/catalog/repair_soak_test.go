//go:build soak

package catalog_test

import (
	"fmt"
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestSoakRepairIsFinishedAfterEachFailedRequest(t *testing.T) {
	for _, catalogKind := range []storagetest.CatalogKind{
		storagetest.PostgresCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog,
	} {
		for _, fault := range []storagetest.Fault{storagetest.FaultRejectRequest, storagetest.FaultErrorResponse} {
			t.Run(fmt.Sprint(catalogKind, "/", fault), func(t *testing.T) {
				testRepairFaults(t, catalogKind, fault, 1)
			})
		}
	}
}
