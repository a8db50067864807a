package selection

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func newTestSelection(t *testing.T) *Selection {
	t.Helper()
	selection, err := New(Config{
		Databases:           []string{"shop"},
		Collections:         []string{"crm.a.b", "crm.v?", "crm.(x)", "log*.events"},
		ExcludedCollections: []string{"*.tmp_*"},
		ExcludedFields:      []string{"a.b", "ab", "a", "a-b", "c.d", "c.d"},
	})
	require.NoError(t, err)
	return selection
}

func TestFilterMatchesSelectedCollections(t *testing.T) {
	selection := newTestSelection(t)
	for expected, namespaces := range map[bool][]string{
		true: {"shop.orders", "shop.a\nb", "shop.systems", "crm.a.b", "crm.vé", "crm.(x)", "logs.events"},
		false: {
			"Shop.orders", "shop2.orders", "shop.tmp_1", "crm.aXb", "crm.v12", "crm.x", "logs.events\n",
			"shop.system.views", "shop.tmp.agg_out.1", "shop.tmpAb123.renameCollection",
		},
	} {
		for _, namespace := range namespaces {
			t.Run(namespace, func(t *testing.T) {
				database, collection, _ := strings.Cut(namespace, ".")
				assert.Equal(t, expected, selection.NewFilter(database).Matches(collection))
			})
		}
	}
}

func TestListDatabasesSeparatesNamesFromGlobs(t *testing.T) {
	names, globs := newTestSelection(t).ListDatabases()
	assert.ElementsMatch(t, []string{"crm", "shop"}, names)
	assert.Equal(t, []string{"log*"}, globs)
}

func TestFilterStringMatchesStoredFormat(t *testing.T) {
	assert.Equal(t, `["(x)" "a.b" "v?"] except ["tmp_*"]`, newTestSelection(t).NewFilter("crm").String())
}

func TestBuildConditionOmitsWildcardInclude(t *testing.T) {
	expected := bson.D{{Key: "$nin", Value: bson.A{bson.Regex{Pattern: `(?s)\Atmp_.*\z`}}}}
	assert.Equal(t, expected, newTestSelection(t).NewFilter("shop").BuildCondition())
}

func TestBuildProjectionOmitsDuplicateAndDescendantPaths(t *testing.T) {
	expected := bson.D{
		{Key: "d.a", Value: 0}, {Key: "d.a-b", Value: 0}, {Key: "d.ab", Value: 0}, {Key: "d.c.d", Value: 0},
	}
	assert.Equal(t, expected, newTestSelection(t).BuildProjection("d."))
}

func TestNewRejectsInvalidConfig(t *testing.T) {
	databases := []string{"shop"}
	for expectedError, config := range map[string]Config{
		"nothing is selected":                  {},
		`"shop.orders" is not a database`:      {Databases: []string{"shop.orders"}},
		`include_collections: "orders" is not`: {Collections: []string{"orders"}},
		`exclude_collections: "shop." is not`:  {Databases: databases, ExcludedCollections: []string{"shop."}},
		`"_id.a" cannot be excluded`:           {Databases: databases, ExcludedFields: []string{"_id.a"}},
		`"a..b" is not a dotted path`:          {Databases: databases, ExcludedFields: []string{"a..b"}},
		`"a.$b" is not a dotted path`:          {Databases: databases, ExcludedFields: []string{"a.$b"}},
	} {
		t.Run(expectedError, func(t *testing.T) {
			_, err := New(config)
			assert.ErrorContains(t, err, expectedError)
		})
	}
}
