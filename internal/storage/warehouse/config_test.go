package warehouse

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValidateChecksLocationAndCatalog(t *testing.T) {
	const (
		schemeError   = "must be a local directory, s3://"
		azureLocation = "abfss://container@account.dfs.core.windows.net/a"
	)
	for name, testCase := range map[string]struct{ location, catalog, expectedError string }{
		"local directory":          {"./a b", "", ""},
		"S3 with Glue":             {"s3://bucket", "glue", ""},
		"S3 with SQLite":           {"s3://bucket/a/b/", "sqlite:./catalog.db", ""},
		"GCS with REST":            {"gs://bucket/a", "https://catalog.internal/api", ""},
		"Azure with PostgreSQL":    {azureLocation, "postgresql://u:hunter2@h/d?sslmode=require", ""},
		"empty location":           {"", "", "is empty"},
		"S3 without catalog":       {"s3://bucket/a", "", "needs a catalog"},
		"single slash":             {"s3:/bucket/a", "glue", schemeError},
		"uppercase scheme":         {"S3://bucket", "glue", schemeError},
		"HTTPS location":           {"https://bucket.s3.amazonaws.com", "glue", schemeError},
		"no bucket":                {"s3://", "glue", "must be a"},
		"space in path":            {"s3://bucket/a b", "glue", "a bucket and a path"},
		"empty path segment":       {"s3://bucket//a", "glue", "a bucket and a path"},
		"dot segment":              {"s3://bucket/a/..", "glue", "a bucket and a path"},
		"credentials in location":  {"s3://key:hunter2@bucket/a", "glue", "go in properties"},
		"query in location":        {"s3://bucket/a?sig=hunter2", "glue", "go in properties"},
		"key-value catalog":        {"w", "host=h password=hunter2", "the catalog must be"},
		"MySQL catalog":            {"w", "mysql://u:hunter2@h/d", "the catalog must be"},
		"SQLite URL":               {"w", "sqlite:///catalog.db", "the catalog must be"},
		"percent sign in password": {"w", "postgres://u:hunter2%@h/d", "percent-encode"},
		"slash in password":        {"w", "postgres://u:1/hunter2@h/d", "percent-encode"},
		"number sign in password":  {"w", "postgres://u:1#hunter2@h/d", "percent-encode"},
		"credentials in REST URL":  {"w", "https://u:hunter2@h", "goes in properties"},
		"query in REST URL":        {"w", "https://h?token=hunter2", "goes in properties"},
	} {
		t.Run(name, func(t *testing.T) {
			err := Config{Location: testCase.location, Catalog: testCase.catalog}.Validate()
			if testCase.expectedError == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, testCase.expectedError)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}

func TestValidateRejectsTimeoutWithoutUnit(t *testing.T) {
	config := Config{Location: "w", Properties: map[string]string{"kyma.request-timeout": "30"}}
	require.ErrorContains(t, config.Validate(), `such as 30s, got "30"`)
}

func TestDescribeOmitsCredentials(t *testing.T) {
	config := Config{Location: "s3://b/w", Catalog: "postgres://user:secret@db:5432/lake?password=secret"}
	assert.Equal(t, "s3://b/w (catalog postgres://db:5432/lake)", config.Describe())
	workingDirectory, err := os.Getwd()
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(workingDirectory, "w"), Config{Location: "./w"}.Describe())
}
