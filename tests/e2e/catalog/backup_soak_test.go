//go:build soak

package catalog_test

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestSoakBackupInterruptedAtEachWrite(t *testing.T) {
	testInterruptedBackups(t, 1,
		uploadedCatalog, storagetest.PostgresCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog)
}

func TestSoakRelocationInterruptedAtEachWrite(t *testing.T) { testInterruptedRelocations(t, 1) }
