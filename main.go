// Command kyma-connect replicates MongoDB collections into typed Apache Iceberg tables.
package main

import (
	"os"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure/extended"

	_ "github.com/kyma-connect/kyma-connect/cache"
	_ "github.com/kyma-connect/kyma-connect/input"
	_ "github.com/kyma-connect/kyma-connect/internal/base/nosubstrait"
	"github.com/kyma-connect/kyma-connect/internal/cli"
	_ "github.com/kyma-connect/kyma-connect/metrics"
	_ "github.com/kyma-connect/kyma-connect/output"
	_ "github.com/kyma-connect/kyma-connect/processor"
)

// version is set by the Makefile.
var version string

func main() { os.Exit(cli.Main(version)) }
