package client

import "go.mongodb.org/mongo-driver/v2/bson"

// BuildUniqueKeyPipeline returns the aggregation pipeline that reads a view or a time series with projection.
//
// In those an _id can be missing or repeated, so rows would share a key and supersede each other. The pipeline gives
// such a row the _id {_id: …, row: N}. The server numbers the rows because it can spill to disk, whereas the client
// would need memory for every row.
func BuildUniqueKeyPipeline(projection bson.D) (stages []bson.M) {
	if len(projection) > 0 {
		stages = append(stages, bson.M{"$project": projection})
	}
	invalidIDTypes := bson.A{"missing", "undefined", "array", "regex"}
	hasUsableID := bson.M{"$and": bson.A{
		bson.M{"$eq": bson.A{"$row", 1}},
		bson.M{"$not": bson.M{"$in": bson.A{bson.M{"$type": "$doc._id"}, invalidIDTypes}}},
	}}
	numberedID := bson.M{"_id": bson.D{{Key: "_id", Value: "$doc._id"}, {Key: "row", Value: "$row"}}}
	numberedDocument := bson.M{"$mergeObjects": bson.A{"$doc", numberedID}}
	return append(stages,
		bson.M{"$replaceWith": bson.M{"doc": "$$ROOT", "one": bson.M{"$literal": 1}}},
		bson.M{"$setWindowFields": bson.M{
			"partitionBy": bson.M{"id": "$doc._id"},
			"sortBy":      bson.M{"one": 1},
			"output":      bson.M{"row": bson.M{"$documentNumber": bson.M{}}},
		}},
		bson.M{"$replaceWith": bson.M{"$cond": bson.A{hasUsableID, "$doc", numberedDocument}}},
	)
}
