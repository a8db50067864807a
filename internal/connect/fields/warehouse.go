package fields

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// NewWarehouseFields returns the specs of the warehouse, catalog and properties fields. If several components name the
// same warehouse, only one of them needs catalog and properties.
func NewWarehouseFields() []*service.ConfigField {
	const sharingNote = " Set it on one of the components that name the warehouse."
	return []*service.ConfigField{
		service.NewStringField("warehouse").
			Description("The location of the tables: a local directory, which is created if it does not exist, or " +
				"`s3://BUCKET/PATH`, `gs://BUCKET/PATH` or `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH`. " +
				"To move it, use `kyma-connect backup` or `relocate`."),
		service.NewStringField("catalog").Optional().Secret().
			Description("`postgres://USER@HOST/DATABASE`, the `http(s)://` URL of a REST catalog, `glue`, or " +
				"`sqlite:FILE`. The default is the SQLite file `catalog.db` in a local warehouse; an object store " +
				"has no default." + sharingNote),
		service.NewStringMapField("properties").Optional().Secret().
			Description("Iceberg properties for the object store and the catalog, such as `s3.endpoint` or `token`. " +
				"They are never stored." + sharingNote),
	}
}

type warehouseDefaultsKey struct{}

// SetWarehouseDefaults stores the warehouse configs of all components, from which ReadWarehouse takes a missing catalog
// and missing properties. It must be called before any component is constructed. A YAML anchor cannot replace it,
// because Benthos reorders the sections of a config and then fails to resolve the anchor.
func SetWarehouseDefaults(resources *service.Resources, configs []warehouse.Config) {
	resources.SetGeneric(warehouseDefaultsKey{}, configs)
}

// ReadWarehouse reads the fields that NewWarehouseFields specifies.
func (r *Reader) ReadWarehouse() warehouse.Config {
	config := warehouse.Config{
		Location: r.ReadString("warehouse"), Catalog: r.ReadString("catalog"),
		Properties: Read(r, r.Config.FieldStringMap, "properties"),
	}
	if defaults, ok := r.Config.Resources().GetGeneric(warehouseDefaultsKey{}); ok {
		config = config.InheritDefaults(defaults.([]warehouse.Config))
	}
	r.Err = errors.Join(r.Err, config.Validate())
	return config
}
