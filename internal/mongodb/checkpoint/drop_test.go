package checkpoint

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
)

func TestRemoveCollectionFencesOwnerAndForcesSnapshot(t *testing.T) {
	for _, mayBeSelected := range []bool{true, false} {
		editor := Editor{Store: &checkpointtest.Store{}, CheckpointKey: "default"}
		key := BuildKey("default", "shop", false)
		saved := New()
		saved.Owner = "pipeline"
		saved.Token = "826500000000000001"
		saved.CollectionFilter = "all"
		for _, name := range []string{"orders", "orders_2"} {
			saved.Collections[name] = &Collection{UUID: "ab"}
			saved.AddRows(name, 1, 0)
		}
		require.NoError(t, saveJSON(t.Context(), editor.Store, key, saved))

		namespace := change.Namespace{Database: "shop", Collection: "orders"}
		for range 2 {
			require.NoError(t, editor.RemoveCollection(t.Context(), namespace, false, mayBeSelected))
		}
		saved.Owner = editorOwner
		delete(saved.RowTotals, "orders")
		if mayBeSelected {
			saved.Collections["orders"].UUID = droppedTableID
		} else {
			delete(saved.Collections, "orders")
			saved.CollectionFilter += editedFilterSuffix
		}
		expectedJSON, err := json.Marshal(saved)
		require.NoError(t, err)
		actualJSON, _, err := editor.Store.Get(t.Context(), key)
		require.NoError(t, err)
		assert.JSONEq(t, string(expectedJSON), string(actualJSON))
	}
}
