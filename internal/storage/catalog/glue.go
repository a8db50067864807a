package catalog

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// newGlueClient does not use iceberg-go's catalog.Load, which cannot set an IO registry. The Glue client writes the
// metadata files itself, and they must be synced if the warehouse is local.
func newGlueClient(ctx context.Context, properties map[string]string) (icebergcatalog.Catalog, error) {
	config, err := loadGlueConfig(ctx, properties)
	if err != nil {
		return nil, err
	}
	return glue.NewCatalog(glue.WithName(Name), glue.WithAWSConfig(config), glue.WithAWSProperties(properties),
		glue.WithIORegistry(objectstore.NewIORegistry()))
}

// notIcebergPattern matches the errors of iceberg-go's Glue client for a Hive table or a view. They have no type.
var notIcebergPattern = regexp.MustCompile(`is not an (EXTERNAL_TABLE|iceberg table)$|^missing parameters for table `)

// loadGlueConfig returns the default AWS config, with the overrides in the glue.* properties.
func loadGlueConfig(ctx context.Context, properties map[string]string) (aws.Config, error) {
	options := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithRegion(properties[glue.Region]),
		awsconfig.WithBaseEndpoint(properties[glue.Endpoint]),
	}
	if value, ok := properties[glue.MaxRetries]; ok {
		maxAttempts, err := strconv.Atoi(value)
		if err != nil {
			return aws.Config{}, fmt.Errorf("the property %s must be an integer, got %q", glue.MaxRetries, value)
		}
		options = append(options, awsconfig.WithRetryMaxAttempts(maxAttempts))
	}
	if value, ok := properties[glue.RetryMode]; ok {
		retryMode, err := aws.ParseRetryMode(value)
		if err != nil {
			return aws.Config{}, fmt.Errorf("the property %s is invalid: %w", glue.RetryMode, err)
		}
		options = append(options, awsconfig.WithRetryMode(retryMode))
	}
	accessKey := properties[glue.AccessKeyID]
	secretKey := properties[glue.SecretAccessKey]
	sessionToken := properties[glue.SessionToken]
	if accessKey != "" && secretKey != "" {
		provider := credentials.NewStaticCredentialsProvider(accessKey, secretKey, sessionToken)
		options = append(options, awsconfig.WithCredentialsProvider(provider))
	} else if accessKey != "" || secretKey != "" || sessionToken != "" {
		return aws.Config{}, fmt.Errorf("static credentials need both of the properties %s and %s",
			glue.AccessKeyID, glue.SecretAccessKey)
	}
	return awsconfig.LoadDefaultConfig(ctx, options...)
}
