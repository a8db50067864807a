//go:build soak

package catalog_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestSoakMigrationRecoversFromFaultAtEachRequest(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1") // The retries of the SDK would hide each fault.
	injector := &storagetest.FaultInjector{Fault: storagetest.FaultErrorResponse}
	testWarehouse := createWarehouse(t, servers.NewWarehouseConfig(t, storagetest.RESTCatalog, injector))
	format1Writer := newTableWriter(t, testWarehouse)
	rowWriter := newTableWriter(t, testWarehouse)
	requestNumber := 0
	for wasInjected := true; wasInjected; {
		requestNumber++
		name := warehouse.TableName{Schema: "shop", Table: fmt.Sprint("t", requestNumber)}
		createFormat1Table(t, format1Writer, name)
		injector.Arm(requestNumber)
		require.NoError(t, rowWriter.writeRows(name, `{"n": 2}`, "b", "c"), "request %d", requestNumber)
		wasInjected = injector.Disarm()
		requireMigrated(t, testWarehouse, name, "a", "b", "c")
	}
	assert.Greater(t, requestNumber, 5)
}
