package selection

import (
	"fmt"
	"slices"
	"strings"
)

// NamespacePatterns is a list of database.collection globs.
type NamespacePatterns struct{ patterns []namespacePattern }

// ParseNamespacePatterns parses the values of the config field fieldName.
func ParseNamespacePatterns(fieldName string, values []string) (NamespacePatterns, error) {
	patterns, err := compilePatterns(fieldName, values)
	return NamespacePatterns{patterns}, err
}

// IsEmpty reports whether the list has no pattern.
func (n NamespacePatterns) IsEmpty() bool { return len(n.patterns) == 0 }

// Matches reports whether any pattern matches both database and collection.
func (n NamespacePatterns) Matches(database, collection string) bool {
	return slices.ContainsFunc(n.patterns, func(pattern namespacePattern) bool {
		return pattern.database.MatchString(database) && pattern.collection.MatchString(collection)
	})
}

// ParseNamespaceArguments parses command-line arguments. A database name without a collection matches all its
// collections.
func ParseNamespaceArguments(arguments ...string) (NamespacePatterns, error) {
	var patterns NamespacePatterns
	for _, argument := range arguments {
		database, collection, hasCollection := strings.Cut(argument, ".")
		if !hasCollection {
			collection = "*"
		}
		if database == "" || collection == "" {
			return patterns, fmt.Errorf("%q is not a namespace such as shop or shop.orders", argument)
		}
		patterns.patterns = append(patterns.patterns, namespacePattern{newGlob(database), newGlob(collection)})
	}
	return patterns, nil
}
