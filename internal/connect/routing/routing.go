// Package routing assigns the messages of a Benthos batch to tables, and builds the batches of storage/writer.
package routing

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// Rejection describes the messages of a batch that cannot be written.
type Rejection struct {
	// FirstError is the fatal error of the first rejected message.
	FirstError error
	// BatchError has the error of each rejected message, by index.
	BatchError *service.BatchError
}

// GroupByTable groups the changes of batch by destination table. If table is nil, each change goes to the table that
// has the name of its namespace. The Rejection is nil if every message can be written.
func GroupByTable(batch service.MessageBatch, table *service.InterpolatedString) ([]*writer.Batch, *Rejection) {
	grouper := tableGrouper{
		messages:     batch,
		openBatches:  map[routeKey]*openBatch{},
		resolveTable: func(int) (string, error) { return "", nil },
	}
	if table != nil {
		grouper.resolveTable = batch.InterpolationExecutor(table).TryString
	}
	var rejection *Rejection
	for i, msg := range batch {
		err := grouper.addMessage(i)
		if err == nil || errors.Is(err, message.ErrBlank) {
			continue
		}
		err = message.NewFatalError(msg, err)
		if rejection == nil {
			rejection = &Rejection{FirstError: err, BatchError: service.NewBatchError(batch, err)}
		}
		rejection.BatchError = rejection.BatchError.Failed(i, err)
	}
	return grouper.tableBatches, rejection
}

// tableGrouper is the state of one call of GroupByTable.
type tableGrouper struct {
	messages     service.MessageBatch
	decoder      message.Decoder
	resolveTable func(messageIndex int) (string, error)
	openBatches  map[routeKey]*openBatch
	tableBatches []*writer.Batch
}

type routeKey struct {
	table     string
	namespace change.Namespace
}

// openBatch accumulates JSON messages that have the same flatten settings and the same schema plan.
type openBatch struct {
	*writer.Batch
	planJSON    string
	lastMessage *service.Message
}

func (g *tableGrouper) addMessage(index int) error {
	defer g.decoder.Reset()
	msg := g.messages[index]
	content, err := g.decoder.Decode(msg)
	if err != nil {
		return err
	}
	route := routeKey{namespace: content.Namespace}
	if route.table, err = g.resolveTable(index); err != nil {
		return fmt.Errorf("kyma_extent.table: %w", redact.Error(err))
	}
	planJSON := message.GetMetadata(msg, message.MetaSchema)
	current := g.openBatches[route]
	if current != nil && !content.IsBatch() && current.planJSON == planJSON &&
		current.Flatten == content.Flatten && current.IsFlat == content.IsFlat {
		current.SnapshotSize = max(current.SnapshotSize, content.SnapshotSize)
		return current.appendChange(msg, &content.Change)
	}
	tableBatch, err := newTableBatch(route, planJSON)
	if err != nil {
		return err
	}
	tableBatch.Flatten = content.Flatten
	tableBatch.IsFlat = content.IsFlat
	tableBatch.SnapshotSize = content.SnapshotSize
	tableBatch.LacksFlushSignal = !message.SignalsFlush(msg)
	if content.IsBatch() {
		if tableBatch.Changes, err = content.DecodeChanges(); err != nil {
			return err
		}
	} else {
		if len(g.tableBatches) == 0 { // In most batches, all messages go to one table.
			tableBatch.Changes.Grow(len(g.messages), message.SumJSONBytes(g.messages))
		}
		tableBatch.Changes.Append(&content.Change)
		g.openBatches[route] = &openBatch{Batch: tableBatch, planJSON: planJSON, lastMessage: msg}
	}
	g.tableBatches = append(g.tableBatches, tableBatch)
	return nil
}

func (b *openBatch) appendChange(msg *service.Message, rowChange *change.Change) error {
	if err := message.CheckAppend(&b.Changes, b.lastMessage, msg, rowChange); err != nil {
		return err
	}
	b.Changes.Append(rowChange)
	b.lastMessage = msg
	return nil
}

var errNoTable = errors.New("the message has no database or collection metadata: " +
	"set table on kyma_extent, as in table: shop.orders")

func newTableBatch(route routeKey, planJSON string) (batch *writer.Batch, err error) {
	batch = &writer.Batch{Namespace: route.namespace.String()}
	switch {
	case route.table == "" && batch.Namespace == "":
		return nil, errNoTable
	case route.table == "":
		route.table = batch.Namespace
	case batch.Namespace == "":
		batch.Namespace = route.table
	}
	if batch.Table, err = warehouse.ParseTableName(route.table); err != nil {
		return nil, err
	}
	if planJSON != "" {
		plan, err := evolve.ParsePlan(planJSON)
		if err != nil {
			return nil, fmt.Errorf("the metadata %s is invalid: %w", message.MetaSchema, err)
		}
		batch.Policy = &plan.Policy
	}
	return batch, nil
}
