package scaffold

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// defaultCatalog is the catalog of a warehouse in an object store, if init has no --catalog.
const defaultCatalog = "sqlite:./catalog.db"

const defaultCatalogComment = "" +
	"    # The tables and the checkpoints depend on this local file, and only this machine can use it.\n" +
	"    # In production, use postgres://USER@HOST/DATABASE, the URL of a REST catalog, or glue.\n"

var invalidVariableCharsPattern = regexp.MustCompile(`[^A-Z0-9]+`)

// applyDefaultCatalog returns config with defaultCatalog, if it needs a catalog and has none.
func applyDefaultCatalog(config warehouse.Config) warehouse.Config {
	if config.Catalog == "" && !config.IsLocal() {
		config.Catalog = defaultCatalog
	}
	return config
}

// formatStorageFields returns the fields catalog and properties of kyma_extent, and the environment variables from
// which the pipeline reads the secrets that they omit.
func formatStorageFields(config warehouse.Config) (fieldsYAML string, variables []string) {
	var fields strings.Builder
	if address := applyDefaultCatalog(config).Catalog; address != "" {
		if config.Catalog == "" {
			fields.WriteString(defaultCatalogComment)
		}
		address, variables = omitCatalogPasswords(address)
		fmt.Fprintf(&fields, "    catalog: %s\n", quoteYAML(address))
	}
	if strings.HasPrefix(config.Location, "s3:") && len(config.Properties) == 0 {
		fields.WriteString("" +
			"    # The AWS SDK finds the credentials and the region, for example in AWS_PROFILE and AWS_REGION.\n" +
			"    # properties: { s3.region: eu-west-1 }\n")
	}
	if len(config.Properties) > 0 {
		fields.WriteString("    properties:\n")
	}
	for _, name := range slices.Sorted(maps.Keys(config.Properties)) {
		value := quoteYAML(config.Properties[name])
		if objectstore.IsSecretProperty(name, config.Properties[name]) {
			variable := "KYMA_" + invalidVariableCharsPattern.ReplaceAllString(strings.ToUpper(name), "_")
			variables = append(variables, variable)
			value = "'${" + variable + "}'" // Unlike double quotes, these allow a value that is JSON.
		}
		fmt.Fprintf(&fields, "      %s: %s\n", formatCommentName(name), value)
	}
	return fields.String(), variables
}

// omitCatalogPasswords returns address without its passwords, and the variables from which the driver then reads them.
func omitCatalogPasswords(address string) (_ string, variables []string) {
	if kind, _ := catalog.ParseKind(address); kind != catalog.Postgres {
		return address, nil
	}
	parsedURL, _ := url.Parse(address) // ParseKind has validated the URL.
	query := parsedURL.Query()
	if _, hasPassword := parsedURL.User.Password(); hasPassword || query.Has("password") {
		variables = append(variables, "PGPASSWORD")
	}
	if query.Has("sslpassword") {
		variables = append(variables, "PGSSLPASSWORD")
	}
	if parsedURL.User != nil {
		parsedURL.User = url.User(parsedURL.User.Username())
	}
	query.Del("password")
	query.Del("sslpassword")
	parsedURL.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20") // PostgreSQL's URLs have no other escape.
	return parsedURL.String(), variables
}
