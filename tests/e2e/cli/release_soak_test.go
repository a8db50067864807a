//go:build soak

package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

const modulePath = "github.com/kyma-connect/kyma-connect"

// runProgramIn runs a program in directory, with the environment variables that the shipped configs read.
func runProgramIn(env *fixture.Environment, directory, program string, args ...string) string {
	env.T.Helper()
	cmd := exec.CommandContext(env.T.Context(), program, args...)
	cmd.Dir = directory
	cmd.Env = append(cmd.Environ(), "MONGO_URL="+env.URL(), "WAREHOUSE="+env.Warehouse, "UNTIL=caught_up",
		"GOBIN="+env.Directory, "GOPROXY=off") // The build of the tests has already downloaded every module.
	output, err := cmd.CombinedOutput()
	require.NoError(env.T, err, "%s", output)
	return string(output)
}

// checkReplication runs program twice, to take a snapshot of a collection and then to stream its changes.
func checkReplication(env *fixture.Environment, program, config string) {
	env.T.Helper()
	env.InsertSequence("orders", 0, 100)
	runProgramIn(env, env.Directory, program, "run", config)
	env.DeleteMany("orders", `{"n": {"$gte": 90}}`)
	env.UpdateMany("orders", `{"n": 1}`, `{"$set": {"n": -1}}`)
	runProgramIn(env, env.Directory, program, "run", config)
	env.RequireTablesMatch("orders")
}

func checkQueryCount(env *fixture.Environment, program string) {
	env.T.Helper()
	sql := "SELECT count(*) AS n FROM " + env.ViewName("orders")
	assert.Equal(env.T, "n\n90\n", runProgramIn(env, env.Directory, program, "query", "--format", "csv", sql))
}

// cloneRepository clones the last commit, and returns the directory of the clone.
func cloneRepository(env *fixture.Environment) string {
	env.T.Helper()
	runProgramIn(env, env.Directory, "git", "clone", "--quiet", "file://"+fixture.GetRepositoryPath(), "clone")
	return env.JoinPath("clone")
}

func TestSoakReleaseArchive(t *testing.T) {
	env := fixture.NewOnServer(t, fixture.SharedServer)
	cloneDirectory := cloneRepository(env)
	name := "kyma-connect-v0.0.1-" + runtime.GOOS + "-" + runtime.GOARCH
	runProgramIn(env, cloneDirectory, "make", "dist", "VERSION=v0.0.1")
	path := filepath.Join(cloneDirectory, "dist", name+".tar.gz")
	archive, err := os.ReadFile(path)
	require.NoError(t, err)
	checksums, err := os.ReadFile(filepath.Join(cloneDirectory, "dist", "SHA256SUMS"))
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name), string(checksums))

	runProgramIn(env, env.Directory, "tar", "-xzf", path)
	require.NoError(t, os.RemoveAll(cloneDirectory))
	program := env.JoinPath(name, "kyma-connect")
	assert.Contains(t, runProgramIn(env, env.Directory, program, "--version"), "v0.0.1")
	checkReplication(env, program, filepath.Join(name, "config", "replicate.yaml"))
	checkQueryCount(env, program)
	licenses, err := os.ReadFile(env.JoinPath(name, "THIRD_PARTY_LICENSES"))
	require.NoError(t, err)
	assert.Contains(t, string(licenses), "==== go.mongodb.org/mongo-driver/v2: LICENSE")
}

func TestSoakGoInstall(t *testing.T) {
	env := fixture.NewOnServer(t, fixture.SharedServer)
	cloneDirectory := cloneRepository(env)
	runProgramIn(env, cloneDirectory, "go", "install", ".")
	require.NoError(t, os.RemoveAll(cloneDirectory))
	program := env.JoinPath("kyma-connect")
	generatedConfig := runProgramIn(env, env.Directory, program, "init", env.URL())
	env.WriteFile("kyma-connect.yaml", strings.Replace(generatedConfig, "until: forever", "until: caught_up", 1))
	checkReplication(env, program, "kyma-connect.yaml")
	checkQueryCount(env, program)
}

const hostProgramSource = `package main

import (
	"context"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"

	_ "` + modulePath + `/cache"
	_ "` + modulePath + `/input"
	_ "` + modulePath + `/output"
	_ "` + modulePath + `/processor"
)

func main() { service.RunCLI(context.Background()) }
`

func TestSoakPluginsInHostModule(t *testing.T) {
	env := fixture.NewOnServer(t, fixture.SharedServer)
	cloneDirectory := cloneRepository(env)
	env.WriteFile("main.go", hostProgramSource)
	// With a copy of go.mod and go.sum, the host module selects the same versions and needs no checksum database.
	runProgramIn(env, env.Directory, "cp", "clone/go.mod", "clone/go.sum", ".")
	runProgramIn(env, env.Directory, "go", "mod", "edit", "-module=example.com/host",
		"-require="+modulePath+"@v0.0.0", "-replace="+modulePath+"=./clone")
	runProgramIn(env, env.Directory, "go", "build", "-mod=mod", "-o", "host", ".")
	program := env.JoinPath("host")
	checkReplication(env, program, filepath.Join(cloneDirectory, "config", "replicate.yaml"))

	// In a host binary, mongo_dump has no access to the warehouse, and derives its LSN from the files' modification
	// times.
	env.Warehouse += "-of-dumps"
	runProgramIn(env, env.Directory, "mongodump", "--uri", env.URL())
	for range 2 {
		runProgramIn(env, env.Directory, program, "run", filepath.Join(cloneDirectory, "config", "dump.yaml"))
	}
	env.RequireTablesMatch("orders")
	assert.Equal(t, 90+1, env.CountRows("orders"))
}
