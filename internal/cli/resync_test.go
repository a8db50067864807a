package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

func TestSelectNamespacesMatchesPatterns(t *testing.T) {
	users := change.Namespace{Database: "crm", Collection: "users"}
	orders := change.Namespace{Database: "shop", Collection: "orders"}
	knownNamespaces := []change.Namespace{users, orders}
	for _, testCase := range []struct {
		name     string
		patterns []string
		expected []change.Namespace
	}{
		{"no patterns", nil, knownNamespaces},
		{"database", []string{"shop"}, []change.Namespace{orders}},
		{"overlapping patterns", []string{"shop.orders", "*.*ers"}, []change.Namespace{orders, users}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			actual, err := selectNamespaces(knownNamespaces, testCase.patterns)
			require.NoError(t, err)
			assert.Equal(t, testCase.expected, actual)
		})
	}
	t.Run("misspelled collection", func(t *testing.T) {
		_, err := selectNamespaces(knownNamespaces, []string{"crm", "shop.order"})
		assert.ErrorContains(t, err, `no collection "shop.order". Did you mean shop.orders?`)
	})
	t.Run("archived history", func(t *testing.T) {
		_, err := selectNamespaces(knownNamespaces, []string{"shop.orders_until_20270108t175000z"})
		assert.ErrorContains(t, err, "is an archived history, which cannot be resynced")
	})
}
