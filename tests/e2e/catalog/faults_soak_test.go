//go:build soak

package catalog_test

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestSoakWriterRecoversFromEachFaultAtEachRequest(t *testing.T) {
	tcpFaults := []storagetest.Fault{
		storagetest.FaultRejectRequest, storagetest.FaultErrorResponse, storagetest.FaultDropResponse,
	}
	httpFaults := append([]storagetest.Fault{storagetest.FaultDuplicateRequest, storagetest.FaultDelayRequest},
		tcpFaults...)
	testRequestFaults(t, faultsByCatalog{
		storagetest.PostgresCatalog: tcpFaults,
		storagetest.RESTCatalog:     httpFaults,
		storagetest.GlueCatalog:     httpFaults,
	})
}
