package warehouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
)

const (
	// TableOptionsProperty has the layout.Options of a history's current-state table, in their stored form.
	TableOptionsProperty = "kyma.table-options"
	// partitionNamePrefix is reserved in column names. Iceberg's Java library cannot load a table in which a partition
	// field of any spec has the name of another column than its source, as it would after that column is retyped.
	partitionNamePrefix = "_kyma_"
)

// SetTableOptions commits the TableOptionsProperty of a history, and returns a version that has it.
func (h *Head) SetTableOptions(ctx context.Context, options layout.Options) (*Version, error) {
	return h.commitUpdates(ctx, func(*Version) ([]table.Update, error) {
		properties := map[string]string{TableOptionsProperty: options.Encode()}
		return []table.Update{table.NewSetPropertiesUpdate(properties)}, nil
	})
}

// Partition identifies the partition of a file of a current-state table. It is zero for an unpartitioned file.
type Partition struct {
	SpecID int
	// Key is equal for the files of one partition. It contains values of documents, and must not be logged.
	Key string
	// values maps the ID of a partition field to its value.
	values map[int]any
}

func newPartition(file iceberg.DataFile) Partition {
	values := file.Partition()
	if len(values) == 0 {
		return Partition{}
	}
	for id, value := range values {
		if decimal, ok := value.(iceberg.DecimalLiteral); ok { // That is the type in a manifest that has been read.
			values[id] = decimal.Value()
		}
	}
	return Partition{SpecID: int(file.SpecID()), Key: fmt.Sprintf("%#v", values), values: values}
}

// deltaLayout has the partition spec and the sort order of the files of a Delta.
type deltaLayout struct {
	spec      iceberg.PartitionSpec
	sortOrder table.SortOrder
	// unpartitionedSpec is the spec of the entries of removed files.
	unpartitionedSpec iceberg.PartitionSpec
	// isDefault is true if the commit makes spec and sortOrder the defaults of the table. Otherwise it retains those
	// that another engine has set.
	isDefault bool
	// newSpecs and isSortOrderNew describe what the table lacks.
	newSpecs       []iceberg.PartitionSpec
	isSortOrderNew bool
}

// SetLayout makes rowLayout the partition spec and the sort order of the table. Each file of the commit must have it.
// SetLayout must precede AddFile.
func (d *Delta) SetLayout(rowLayout *layout.Layout) (err error) {
	d.layout = deltaLayout{isDefault: true}
	d.layout.unpartitionedSpec = d.findOrAddSpec(nil)
	d.layout.spec = d.findOrAddSpec(d.buildPartitionFields(rowLayout.PartitionFields))
	if len(rowLayout.PartitionFields) > 0 {
		// An engine that compacts the table would otherwise put partition values into paths. It escapes them with
		// percent signs that are part of the file name, whereas a location is parsed as a URL here.
		d.Properties["write.object-storage.enabled"] = "true"
		d.Properties["write.object-storage.partitioned-paths"] = "false"
	}
	d.layout.sortOrder, err = d.findOrAddSortOrder(rowLayout.SortFields)
	return err
}

// GetSpecID returns the Partition.SpecID of the files of the commit.
func (d *Delta) GetSpecID() int {
	if d.layout.spec.NumFields() == 0 {
		return 0
	}
	return d.layout.spec.ID()
}

// nonAvroCharPattern matches the characters that the name of a partition field cannot have in a manifest.
var nonAvroCharPattern = regexp.MustCompile(`\W`)

// buildPartitionFields reuses the fields of earlier specs, as Iceberg requires. Names are unique among all specs.
func (d *Delta) buildPartitionFields(layoutFields []layout.PartitionField) (fields []iceberg.PartitionField) {
	baseMetadata := d.base.icebergTable.Metadata()
	var knownFields []iceberg.PartitionField
	lastID := getLastPartitionID(baseMetadata)
	for _, spec := range baseMetadata.PartitionSpecs() {
		for _, field := range spec.Fields() {
			knownFields = append(knownFields, field)
		}
	}
	for _, layoutField := range layoutFields {
		i := slices.IndexFunc(knownFields, func(field iceberg.PartitionField) bool {
			return field.FirstSourceID() == layoutField.Source.ID && field.Transform.Equals(layoutField.Transform) &&
				strings.HasPrefix(field.Name, partitionNamePrefix)
		})
		if i < 0 {
			lastID++
			transformName, _, _ := strings.Cut(layoutField.Transform.String(), "[")
			name := partitionNamePrefix + nonAvroCharPattern.ReplaceAllString(layoutField.Source.Name, "_") + "_" +
				transformName
			hasName := func(field iceberg.PartitionField) bool { return strings.EqualFold(field.Name, name) }
			if slices.ContainsFunc(knownFields, hasName) {
				name = fmt.Sprint(name, "_", lastID)
			}
			i = len(knownFields)
			knownFields = append(knownFields, iceberg.PartitionField{
				SourceIDs: []int{layoutField.Source.ID}, FieldID: lastID, Name: name, Transform: layoutField.Transform,
			})
		}
		fields = append(fields, knownFields[i])
	}
	return fields
}

func getLastPartitionID(metadata table.Metadata) int {
	if lastID := metadata.LastPartitionSpecID(); lastID != nil {
		return max(*lastID, iceberg.PartitionDataIDStart-1)
	}
	return iceberg.PartitionDataIDStart - 1
}

// findOrAddSpec gives a new spec the ID that every catalog assigns, since the manifests are written before the commit.
func (d *Delta) findOrAddSpec(fields []iceberg.PartitionField) iceberg.PartitionSpec {
	newSpec := iceberg.NewPartitionSpec(fields...)
	var newID int
	for _, spec := range slices.Concat(d.base.icebergTable.Metadata().PartitionSpecs(), d.layout.newSpecs) {
		if spec.CompatibleWith(&newSpec) {
			return spec
		}
		newID = max(newID, spec.ID()+1)
	}
	newSpec = iceberg.NewPartitionSpecID(newID, fields...)
	d.layout.newSpecs = append(d.layout.newSpecs, newSpec)
	return newSpec
}

func (d *Delta) findOrAddSortOrder(layoutFields []layout.SortField) (table.SortOrder, error) {
	fields := make([]table.SortField, len(layoutFields))
	for i, layoutField := range layoutFields {
		fields[i] = table.SortField{
			SourceIDs: []int{layoutField.Source.ID}, Transform: iceberg.IdentityTransform{},
			Direction: table.SortASC, NullOrder: table.NullsFirst,
		}
		if layoutField.IsDescending {
			fields[i].Direction = table.SortDESC
		}
		if layoutField.HasNullsLast {
			fields[i].NullOrder = table.NullsLast
		}
	}
	newID := table.UnsortedSortOrderID + 1
	for _, order := range d.base.icebergTable.Metadata().SortOrders() {
		isEqual := order.Len() == len(fields)
		for i := 0; isEqual && i < len(fields); i++ {
			isEqual = order.Field(i).Equals(fields[i])
		}
		if isEqual {
			return order, nil
		}
		newID = max(newID, order.OrderID()+1)
	}
	d.layout.isSortOrderNew = true
	if len(fields) == 0 {
		return table.UnsortedSortOrder, nil
	}
	return table.NewSortOrder(newID, fields)
}

// buildLayoutUpdates returns the updates that follow those of the schema. A default sort order or partition spec of
// another engine is reset if it has a field ID that d.schema lacks, because the metadata would otherwise be invalid.
func (d *Delta) buildLayoutUpdates() (updates []table.Update) {
	baseMetadata := d.base.icebergTable.Metadata()
	for i := range d.layout.newSpecs {
		updates = append(updates, table.NewAddPartitionSpecUpdate(&d.layout.newSpecs[i], false))
	}
	if d.layout.isSortOrderNew {
		updates = append(updates, table.NewAddSortOrderUpdate(new(d.layout.sortOrder)))
	}
	sortOrder := baseMetadata.SortOrder()
	if sortOrder.OrderID() != d.layout.sortOrder.OrderID() &&
		(d.layout.isDefault || sortOrder.CheckCompatibility(d.schema) != nil) {
		updates = append(updates, table.NewSetDefaultSortOrderUpdate(d.layout.sortOrder.OrderID()))
	}
	spec := baseMetadata.PartitionSpec()
	if spec.ID() != d.layout.spec.ID() && (d.layout.isDefault || d.hasAbsentSource(spec)) {
		updates = append(updates, table.NewSetDefaultSpecUpdate(d.layout.spec.ID()))
	}
	return updates
}

func (d *Delta) hasAbsentSource(spec iceberg.PartitionSpec) bool {
	for _, field := range spec.Fields() {
		if _, isPresent := d.schema.FindFieldByID(field.FirstSourceID()); !isPresent {
			return true
		}
	}
	return false
}

// listLayoutRequirements makes the commit fail if another engine has taken the ID of a new spec or sort order.
func (d *Delta) listLayoutRequirements() []table.Requirement {
	if len(d.layout.newSpecs) == 0 && !d.layout.isSortOrderNew {
		return nil
	}
	baseMetadata := d.base.icebergTable.Metadata()
	return []table.Requirement{
		table.AssertLastAssignedPartitionID(getLastPartitionID(baseMetadata)),
		table.AssertDefaultSpecID(baseMetadata.DefaultPartitionSpec()),
		table.AssertDefaultSortOrderID(baseMetadata.DefaultSortOrder()),
	}
}
