package catalog_test

import (
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

// stateCatalogs has one catalog for each backend of the state store: SQLite, PostgreSQL and objects.
var stateCatalogs = []storagetest.CatalogKind{
	storagetest.LocalCatalog, storagetest.PostgresCatalog, storagetest.RESTCatalog,
}

func TestStateStoreMatchesMapModel(t *testing.T) {
	longPrefix := strings.Repeat("long", 200)
	keys := []string{
		"", "a", "A", "a.b", "a_b", "a/b", "a%", "a/../b", "größe", "grün", longPrefix + "1", longPrefix + "2",
	}
	values := [][]byte{nil, []byte("text"), {0, 0xff}}
	ttls := []*time.Duration{nil, nil, new(time.Hour), new(-time.Hour)}
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		ctx := t.Context()
		random := rand.New(rand.NewPCG(1, 2))
		model := map[string]string{}
		testWarehouse := createWarehouse(t, config)
		writerStore := testWarehouse.StateStore()
		readerStore := createWarehouse(t, config).StateStore()
		for step := range 150 {
			key := keys[random.IntN(len(keys))]
			value := values[random.IntN(len(values))]
			ttl := ttls[random.IntN(len(ttls))]
			_, hadKey := model[key]
			if action := random.IntN(5); action == 0 {
				require.NoError(t, writerStore.Delete(ctx, key))
				delete(model, key)
			} else {
				overwrite := action > 2
				isStored, err := writerStore.Put(ctx, key, value, ttl, overwrite)
				require.NoError(t, err)
				require.Equal(t, overwrite || !hadKey, isStored, "step %d", step)
				if isStored && ttl != nil && *ttl < 0 {
					delete(model, key)
				} else if isStored {
					model[key] = string(value)
				}
			}
			actual, found, err := readerStore.Get(ctx, key)
			require.NoError(t, err)
			expected, hasKey := model[key]
			require.Equal(t, hasKey, found, "step %d", step)
			require.Equal(t, expected, string(actual), "step %d", step)
			if step%50 == 0 {
				require.NoError(t, testWarehouse.VacuumState(ctx))
			}

			prefix := keys[random.IntN(len(keys))]
			expectedEntries := maps.Clone(model)
			maps.DeleteFunc(expectedEntries, func(key, _ string) bool { return !strings.HasPrefix(key, prefix) })
			entries, err := readerStore.List(ctx, prefix)
			require.NoError(t, err)
			actualEntries := map[string]string{}
			for key, value := range entries {
				actualEntries[key] = string(value)
			}
			require.Equal(t, expectedEntries, actualEntries, "step %d", step)
		}
	}, stateCatalogs...)
}

func TestExactlyOneConcurrentAddSucceeds(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		store := createWarehouse(t, config).StateStore()
		var wg sync.WaitGroup
		var successCount atomic.Int32
		for i := range byte(8) {
			wg.Go(func() {
				isStored, err := store.Put(t.Context(), "k", []byte{i}, nil, false)
				if assert.NoError(t, err) && isStored {
					successCount.Add(1)
				}
			})
		}
		wg.Wait()
		assert.EqualValues(t, 1, successCount.Load())
	}, stateCatalogs...)
}

// If a read error were reported as a missing checkpoint, mongo_cdc would start a new snapshot.
func TestUnreadableStateIsNotReportedAsMissing(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	ctx := t.Context()
	injector := &storagetest.FaultInjector{Fault: storagetest.FaultRejectRequest}
	config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, injector)
	store := createWarehouse(t, config).StateStore()
	_, err := store.Put(ctx, "k", []byte("v"), nil, true)
	require.NoError(t, err)
	injector.Arm(1)
	_, _, err = store.Get(ctx, "k")
	require.ErrorContains(t, err, "503")

	bucket := aws.String(storagetest.Bucket)
	listing, err := servers.ObjectStore.Client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket: bucket, Prefix: aws.String(config.Properties["prefix"] + "/kyma-state/"),
	})
	require.NoError(t, err)
	require.Len(t, listing.Contents, 1)
	for name, testCase := range map[string]struct{ content, expectedError string }{
		"later format":   {`{"format": 2}`, "upgrade kyma-connect"},
		"truncated JSON": {`{"form`, "is corrupt"},
		"no format":      {`{}`, "is corrupt"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := servers.ObjectStore.Client.PutObject(ctx, &s3.PutObjectInput{
				Bucket: bucket, Key: listing.Contents[0].Key, Body: strings.NewReader(testCase.content),
			})
			require.NoError(t, err)
			_, _, err = store.Get(ctx, "k")
			require.ErrorContains(t, err, testCase.expectedError)
		})
	}
}
