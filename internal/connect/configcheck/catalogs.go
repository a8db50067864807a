package configcheck

import (
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// checkWarehouseCatalogs rejects two catalogs for one warehouse. Each would treat the other's files as orphans, and
// state would outlive the tables that it describes.
func checkWarehouseCatalogs(config pipelineconfig.Config) error {
	warehouseConfigs, _ := config.ListDistinctWarehouses() // The components report a malformed field.
	for index, warehouseConfig := range warehouseConfigs {
		if slices.ContainsFunc(warehouseConfigs[:index], warehouseConfig.HasSameLocation) {
			return newConfigError(
				fmt.Sprintf("the warehouse %s is configured with two different catalogs", warehouseConfig),
				"Set catalog on only one of kyma_extent and kyma_state: the other component inherits it.")
		}
	}
	return nil
}
