//go:build soak

package catalog_test

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestSoakResetRecoversFromKillAtEachStep(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		testResetKills(t, config, 1)
	}, allCatalogs...)
}
