package destination

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// ReadHistory returns the rows of documents whose LSN is below belowLSN, in LSN order. Key and Doc are not set.
func (r *Reader) ReadHistory(ctx context.Context, documents []debezium.DocumentID, belowLSN string) (
	map[debezium.DocumentID][]change.Change, error,
) {
	history := map[debezium.DocumentID][]change.Change{}
	keysByNamespace := map[change.Namespace][]string{}
	for _, document := range documents {
		history[document] = nil
		keysByNamespace[document.Namespace] = append(keysByNamespace[document.Namespace], document.Key)
	}
	for namespace, keys := range keysByNamespace {
		tables, _, err := r.FindTables(ctx, namespace)
		if err != nil {
			return nil, err
		}
		mayHaveKey := func(extent warehouse.Extent) bool {
			return slices.ContainsFunc(keys, func(key string) bool {
				return key >= extent.MinKey && (extent.MaxKey == "" || key <= extent.MaxKey)
			})
		}
		for _, table := range tables {
			err := table.scanExtents(ctx, mayHaveKey, func(row *change.Change) {
				document := debezium.DocumentID{Namespace: namespace, KeyType: row.Key.Type, Key: string(row.Key.Text)}
				if rows, isRequested := history[document]; isRequested && string(row.LSN) < belowLSN {
					history[document] = append(rows, change.Change{
						Op: row.Op, LSN: bytes.Clone(row.LSN), EventTimeMillis: row.EventTimeMillis,
					})
				}
			})
			if err != nil {
				return nil, err
			}
		}
	}
	for _, rows := range history {
		slices.SortFunc(rows, func(a, b change.Change) int { return bytes.Compare(a.LSN, b.LSN) })
	}
	return history, nil
}

// ListNamespaces returns the collections whose default Debezium topic is topic, and that have at least one insert or
// update in the pipeline's warehouses.
func (r *Reader) ListNamespaces(ctx context.Context, topic string) ([]change.Namespace, error) {
	listing, err := r.listTables(ctx)
	if err != nil {
		return nil, err
	}
	var destinations []streamstate.Destination
	for _, namespace := range debezium.ParseTopicNamespaces(topic) {
		for _, destination := range r.findDestinations(namespace) {
			destination.Table = cmp.Or(destination.Table, namespace.String())
			destinations = append(destinations, destination)
		}
	}
	if err := listing.checkFailures(destinations); err != nil {
		return nil, err
	}
	var namespaces []change.Namespace
	for namespace, tables := range listing.tablesByNamespace {
		if namespace.Database == "" || !debezium.IsDefaultTopic(topic, namespace) {
			continue
		}
		for _, table := range tables {
			hasOnlyDeletes, err := table.hasOnlyDeletes()
			if err != nil {
				return nil, err
			}
			if !hasOnlyDeletes {
				namespaces = append(namespaces, namespace)
				break
			}
		}
	}
	return namespaces, nil
}
