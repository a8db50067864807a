package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// Config locates a warehouse. Its tags are the config fields of kyma_extent and kyma_state.
type Config struct {
	// Location is a local directory, or the URL of a prefix in an object store.
	Location string `yaml:"warehouse"`
	// Catalog is the address of the catalog. If it is empty, the catalog is a SQLite file in the local Location.
	Catalog string `yaml:"catalog"`
	// Properties are passed to iceberg-go's clients for the store and the catalog.
	Properties map[string]string `yaml:"properties"`
	// AllowsMovedTables opens a warehouse that was moved or copied, and has not been relocated.
	AllowsMovedTables bool `yaml:"-"`
}

// String returns Location, so that a formatted Config contains no secret.
func (c Config) String() string { return c.Location }

// Equal reports whether both configs have the same location and the same catalog.
func (c Config) Equal(otherConfig Config) bool {
	return c.HasSameLocation(otherConfig) && c.Catalog == otherConfig.Catalog
}

// HasSameLocation reports whether both locations resolve to the same root.
func (c Config) HasSameLocation(otherConfig Config) bool {
	root, err := c.resolveRoot()
	otherRoot, _ := otherConfig.resolveRoot()
	return c.Location == otherConfig.Location || (err == nil && root == otherRoot)
}

// InheritDefaults returns c with its empty Catalog and Properties set from the first of candidates that has the same
// location and a value for them.
func (c Config) InheritDefaults(candidates []Config) Config {
	for _, candidate := range candidates {
		if c.HasSameLocation(candidate) {
			c.Catalog = cmp.Or(c.Catalog, candidate.Catalog)
			if len(c.Properties) == 0 {
				c.Properties = candidate.Properties
			}
		}
	}
	return c
}

// IsLocal reports whether the tables are in a local directory.
func (c Config) IsLocal() bool { return !urlSchemePattern.MatchString(c.Location) }

var (
	// urlSchemePattern also matches a single slash, so that a typo does not create a local directory named "s3:".
	urlSchemePattern   = regexp.MustCompile(`^\w{2,}:/|://`)
	objectStoreSchemes = []string{"s3", "gs", "abfss", "abfs"}
	// objectLocationPattern allows no character that needs percent-encoding, which engines interpret differently.
	objectLocationPattern = regexp.MustCompile(`^(\w+)://[\w.@-]+(/[\w.=+~@-]+)*$`)
)

// resolveRoot returns the absolute location that contains the directories of the tables.
func (c Config) resolveRoot() (string, error) {
	if c.Location == "" {
		return "", errors.New("the warehouse field is empty: set it to a directory, such as ./warehouse")
	}
	if c.IsLocal() {
		directory, err := filepath.Abs(c.Location)
		return objectstore.FormatLocation(directory), err
	}
	root := strings.TrimRight(c.Location, "/")
	if scheme, _, _ := strings.Cut(root, "://"); !slices.Contains(objectStoreSchemes, scheme) {
		return "", errors.New("the warehouse must be a local directory, s3://BUCKET/PATH, gs://BUCKET/PATH " +
			"or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH")
	}
	hasDotSegment := strings.Contains(root+"/", "/../") || strings.Contains(root+"/", "/./")
	if !objectLocationPattern.MatchString(root) || hasDotSegment {
		return "", errors.New("the warehouse's URL must be a bucket and a path of ASCII letters, digits and _-.=+~@; " +
			"credentials and options go in properties")
	}
	return root, nil
}

// OpenStore returns the root of the warehouse and the store that contains it, without opening the catalog.
func (c Config) OpenStore(ctx context.Context) (root string, _ objectstore.Store, err error) {
	if root, err = c.resolveRoot(); err != nil {
		return "", nil, err
	}
	redactor := objectstore.NewRedactor(c.Properties, c.Catalog)
	client, err := objectstore.NewClient(ctx, c.Location, c.Properties, redactor)
	if err != nil {
		return "", nil, err
	}
	return root, client.NewBucket(root).SelectStore(root), nil
}

func (c Config) parseCatalogKind() (catalog.Kind, error) {
	if c.Catalog == "" && !c.IsLocal() {
		return 0, errors.New("a warehouse in an object store needs a catalog: set catalog to " + catalog.AddressFormats)
	}
	return catalog.ParseKind(c.Catalog)
}

// Validate checks the syntax of the config. It sends no request.
func (c Config) Validate() error {
	_, rootErr := c.resolveRoot()
	_, kindErr := c.parseCatalogKind()
	_, timeoutErr := objectstore.ParseRequestTimeout(c.Properties)
	return cmp.Or(rootErr, kindErr, timeoutErr)
}

// Describe returns the warehouse's absolute location and its catalog, without credentials.
func (c Config) Describe() string {
	location := c.Location
	if absolutePath, err := filepath.Abs(location); err == nil && c.IsLocal() {
		location = absolutePath
	}
	address := c.Catalog
	switch kind, err := c.parseCatalogKind(); {
	case err != nil || address == "":
		return location
	case kind == catalog.Postgres:
		parsedURL, _ := url.Parse(address) // parseCatalogKind has validated the URL.
		address = parsedURL.Scheme + "://" + parsedURL.Host + parsedURL.EscapedPath()
	}
	return fmt.Sprintf("%s (catalog %s)", location, address)
}
