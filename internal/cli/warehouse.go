package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// newWarehouseFlags returns the flags of a command that accepts either a pipeline config or a warehouse location.
func newWarehouseFlags() []cli.Flag {
	return []cli.Flag{
		newConfigFlag(), newResourcesFlag(),
		&cli.StringFlag{
			Name:        "warehouse",
			Usage:       "use the warehouse in `DIR`, a directory or an object store's URL",
			DefaultText: "the warehouse of -c or of ./kyma-connect.yaml, otherwise ./warehouse",
		},
		&cli.StringFlag{Name: "catalog", Usage: "with --warehouse, use the catalog at `URL`"},
		&cli.GenericFlag{
			Name: "property", Value: &repeatedFlagValue{},
			Usage: "with --warehouse, set a property of the store or catalog: `NAME=VALUE`",
		},
	}
}

// repeatedFlagValue collects the values of a repeatable flag. A StringSliceFlag would split them at commas.
type repeatedFlagValue []string

func (v *repeatedFlagValue) Set(value string) error {
	*v = append(*v, value)
	return nil
}

// String returns "", because a value can be a secret.
func (*repeatedFlagValue) String() string { return "" }

// resolveWarehouse returns the first warehouse that is set among --warehouse, the config of -c, ./kyma-connect.yaml and
// ./warehouse. With --warehouse, the config still supplies the catalog and the properties if it has the same location.
func resolveWarehouse(cliContext *cli.Context) (warehouse.Config, error) {
	flagConfig := warehouse.Config{Location: cmp.Or(cliContext.String("warehouse"), "./warehouse")}
	if cliContext.IsSet("warehouse") && cliContext.String("warehouse") == "" {
		return flagConfig, errors.New("--warehouse is empty: set a directory or a URL, or omit the flag")
	}
	isDefaultConfig := getConfigFlag(cliContext) == ""
	if _, err := os.Lstat(defaultConfigPath); isDefaultConfig && errors.Is(err, os.ErrNotExist) {
		return flagConfig, nil
	}
	config, err := loadPipelineConfig(cliContext)
	switch {
	case cliContext.IsSet("warehouse") && (err == nil || isDefaultConfig):
		return flagConfig.InheritDefaults(config.ListWarehouses()), nil
	case err != nil:
		return flagConfig, err
	case isDefaultConfig && !config.HasOutput("kyma_extent") && !config.HasUndefinedOutput():
		return flagConfig.InheritDefaults(config.ListWarehouses()), nil
	}
	warehouseConfig, err := config.GetOutputWarehouse()
	if err != nil {
		return warehouseConfig, fmt.Errorf("%s: %w", cmp.Or(getConfigFlag(cliContext), defaultConfigPath), err)
	}
	return warehouseConfig, nil
}

// getWarehouseConfig returns the result of resolveWarehouse with --catalog and --property applied.
func getWarehouseConfig(cliContext *cli.Context) (warehouse.Config, error) {
	warehouseConfig, err := resolveWarehouse(cliContext)
	if err != nil {
		return warehouseConfig, err
	}
	return applyCatalogFlags(cliContext, warehouseConfig)
}

// applyCatalogFlags returns warehouseConfig with the values of --catalog and --property.
func applyCatalogFlags(cliContext *cli.Context, warehouseConfig warehouse.Config) (warehouse.Config, error) {
	if cliContext.IsSet("catalog") {
		warehouseConfig.Catalog = cliContext.String("catalog")
	}
	properties, err := parseProperties(cliContext, "property")
	if len(properties) > 0 && warehouseConfig.Properties == nil {
		warehouseConfig.Properties = map[string]string{}
	}
	maps.Copy(warehouseConfig.Properties, properties)
	return warehouseConfig, err
}

// parseProperties returns the values of a flag that has a repeatedFlagValue.
func parseProperties(cliContext *cli.Context, flagName string) (map[string]string, error) {
	properties := map[string]string{}
	for _, property := range *cliContext.Generic(flagName).(*repeatedFlagValue) {
		name, value, ok := strings.Cut(property, "=")
		if !ok {
			return nil, fmt.Errorf("--%s takes NAME=VALUE, such as s3.region=eu-west-1", flagName)
		}
		properties[name] = value
	}
	return properties, nil
}

// openWarehouse opens the existing warehouse that the flags select.
func openWarehouse(cliContext *cli.Context) (*warehouse.Warehouse, error) {
	warehouseConfig, err := getWarehouseConfig(cliContext)
	if err != nil {
		return nil, err
	}
	return warehouseConfig.Open(cliContext.Context)
}
