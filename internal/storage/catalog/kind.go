package catalog

import (
	"errors"
	"net/url"
	"strings"
)

// Kind is the implementation of a catalog.
type Kind int

// The supported kinds of catalog.
const (
	SQLite Kind = iota
	Postgres
	REST
	Glue
)

// AddressFormats lists the valid forms of the catalog field, for error messages.
const AddressFormats = "postgres://USER@HOST/DATABASE, the http(s):// URL of a REST catalog, glue, or sqlite:FILE"

// ParseKind returns the Kind of the catalog at address. An empty address selects SQLite. An error never contains
// address, which may have a password.
func ParseKind(address string) (Kind, error) {
	scheme, afterScheme, _ := strings.Cut(address, ":")
	hasAuthority := strings.HasPrefix(afterScheme, "//")
	switch {
	case address == "", scheme == "sqlite" && afterScheme != "" && !hasAuthority:
		return SQLite, nil
	case address == "glue":
		return Glue, nil
	case scheme == "postgres", scheme == "postgresql":
		if _, err := url.Parse(address); err != nil || !hasAuthority ||
			strings.Contains(trimAuthority(afterScheme), "@") {
			return 0, errors.New("the catalog's URL is invalid: percent-encode its password, or set PGPASSWORD")
		}
		return Postgres, nil
	case scheme == "http", scheme == "https":
		parsedURL, err := url.Parse(address)
		if err != nil || parsedURL.Host == "" || strings.ContainsAny(afterScheme, "@?#") {
			return 0, errors.New("the catalog's URL must have only a host and a path: " +
				"a token or credential goes in properties")
		}
		return REST, nil
	}
	return 0, errors.New("the catalog must be " + AddressFormats)
}

// trimAuthority returns the path, query and fragment of a URL that starts with //AUTHORITY.
func trimAuthority(schemelessURL string) string {
	authorityAndPath := strings.TrimPrefix(schemelessURL, "//")
	if i := strings.IndexAny(authorityAndPath, "/?#"); i >= 0 {
		return authorityAndPath[i:]
	}
	return ""
}
