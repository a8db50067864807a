package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// benchmarkTransformations times the processors that transform documents.
func (b *bench) benchmarkTransformations() error {
	const database = mediumDatabase
	documentCount := *largeDocumentCount / 10
	orders := b.getOrders(database)
	if err := b.resizeOrders(database, documentCount); err != nil {
		return err
	}
	germanOrderCount, err := orders.CountDocuments(b.ctx, bson.M{"shipping.country": "DE"})
	if err != nil {
		return err
	}
	err = b.comparePrograms(fmt.Sprintf("Snapshot of %d documents through kyma_map", documentCount), documentCount,
		b.newTransformProgram("no kyma_map", database, "replicate", "true", documentCount),
		b.newTransformProgram("kyma_map on another collection", database, "mask", "true", documentCount,
			"MASKED=*.users"),
		b.newTransformProgram("kyma_map: mask and filter", database, "mask", `"customer.email" LIKE '***@%'`,
			int(germanOrderCount)),
	)
	if err != nil {
		return err
	}

	stringConversions := bson.M{
		"number":     bson.M{"$toString": "$number"},
		"created_at": bson.M{"$toString": "$created_at"},
		"day":        bson.M{"$dateToString": bson.M{"date": "$created_at", "format": "%Y-%m-%d"}},
	}
	cursor, err := orders.Aggregate(b.ctx, bson.A{
		bson.M{"$set": stringConversions}, bson.M{"$out": bson.M{"db": "texts", "coll": "orders"}},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(cursor.Close(b.ctx), b.flushServer()); err != nil {
		return err
	}
	return b.comparePrograms(fmt.Sprintf("Snapshot of %d documents with three typed strings each", documentCount),
		documentCount,
		b.newTransformProgram("as text", "texts", "replicate", "typeof(number) = 'VARCHAR'", documentCount),
		b.newTransformProgram("inferred, with two pins", "texts", "typed",
			"typeof(number) = 'BIGINT' AND created_at::DATE - day < 2", documentCount),
		b.newTransformProgram("packed, with three pins", "texts", "carve", "year(created_at) > 2000", documentCount),
	)
}

// newTransformProgram returns a program that runs an example config, and checks that the current state has rowCount
// rows, which all satisfy condition.
func (b *bench) newTransformProgram(name, database, config, condition string, rowCount int, env ...string) program {
	warehouse := b.getTempPath("shaped")
	return program{
		name: name,
		newCommand: func(int) *exec.Cmd {
			return appendEnv(b.newKymaCommand(database, warehouse, "run", "config/"+config+".yaml"), env...)
		},
		afterRun: func(int) error {
			sql := fmt.Sprintf("SELECT count(*), count(*) FILTER (%s) FROM %s.orders", condition, database)
			return errors.Join(b.checkCounts(warehouse, sql, rowCount, rowCount), os.RemoveAll(warehouse))
		},
	}
}
