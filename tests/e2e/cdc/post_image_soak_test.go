//go:build soak

package cdc

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestExpiredPostImageSoak(t *testing.T) {
	t.Parallel()
	const removalInterval = "expiredChangeStreamPreImageRemovalJobSleepSecs=1"
	env := fixture.NewOnServer(t, fixture.StartReplicaSet(t, "expiring", "--setParameter", removalInterval))
	env.Input["full_document"] = "post_image"
	env.CreateCollectionWithImages("c")
	env.InsertMany("c", `{"_id": 1, "kept": true}`)
	env.RunUntilCaughtUp()
	env.UpdateMany("c", `{}`, `{"$set": {"n": 1}}`)
	env.RunAdminCommand(`{"setClusterParameter":
		{"changeStreamOptions": {"preAndPostImages": {"expireAfterSeconds": 1}}}}`)
	preImages := env.Server.Client.Database("config").Collection("system.preimages")
	fixture.WaitUntil(t, "the pre-images to expire", func() (bool, any) {
		err := preImages.FindOne(t.Context(), bson.D{}).Err()
		return errors.Is(err, mongo.ErrNoDocuments), err
	})

	env.StartPipeline().RequireFailure("post_image_missing", `"collMod": "c"`)
	assert.Zero(t, env.ReadTable("c").CountRows("update"))
	env.Input["full_document"] = "auto"
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
	assert.Equal(t, 1, env.ReadTable("c").CountRows("update"))
}
