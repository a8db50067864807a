package storagetest

import (
	_ "embed" // This enables go:embed for the sources of the reference catalog.
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

var (
	//go:embed Fixture.java
	referenceCatalogSource []byte
	//go:embed fixture.xml
	referenceCatalogPOM []byte
)

// startReferenceCatalog returns the URL of Iceberg's reference REST catalog. It needs Java and Maven.
func (s *Servers) startReferenceCatalog(t *testing.T, location string) string {
	t.Helper()
	server := &serverProcess{directory: t.TempDir()}
	require.NoError(t, errors.Join(
		os.WriteFile(filepath.Join(server.directory, "Fixture.java"), referenceCatalogSource, 0o600),
		os.WriteFile(filepath.Join(server.directory, "pom.xml"), referenceCatalogPOM, 0o600)))
	maven := exec.Command("mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	maven.Dir = server.directory
	require.NoError(t, runCommand(maven), "the reference catalog needs Java 25 and Maven")
	ports, err := server.reservePorts(1)
	require.NoError(t, err)
	cmd := exec.Command("java", "-XX:TieredStopAtLevel=1", "-Xmx512m", "-cp", "jars/*", "Fixture.java",
		fmt.Sprint(ports[0]),
		"uri=jdbc:sqlite:catalog.db", "clients=1", "jdbc.schema-version=V1", "warehouse="+location,
		"io-impl=org.apache.iceberg.aws.s3.S3FileIO", "s3.path-style-access=true", "client.region="+Region)
	for name, value := range s.ObjectStore.Properties() {
		cmd.Args = append(cmd.Args, name+"="+value)
	}
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL="+s.ObjectStore.S3URL)
	mongod.SetParentDeathSignal(cmd)
	address := "http://" + formatLoopbackAddress(ports[0])
	require.NoError(t, server.startAndWait(cmd, func() error {
		response, err := http.Get(address + "/v1/config")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}))
	t.Cleanup(func() { server.stopWithSignal(os.Kill) })
	return address
}
