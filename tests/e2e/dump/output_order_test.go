package dump

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestBuiltInOutputReceivesVersionsInOrderByDefault(t *testing.T) {
	const versionCount = 8
	receivedVersions := make(chan int, versionCount)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var document struct{ Version int }
		assert.NoError(t, json.NewDecoder(request.Body).Decode(&document))
		if document.Version == 4 { // With concurrent requests, later versions would be recorded first.
			time.Sleep(300 * time.Millisecond)
		}
		receivedVersions <- document.Version
	}))
	defer server.Close()

	var lines strings.Builder
	var expectedVersions []int
	for version := range versionCount {
		fmt.Fprintf(&lines, `{"_id": 1, "version": %d}`+"\n", version)
		expectedVersions = append(expectedVersions, version)
	}
	env := fixture.New(t)
	env.Overrides["input"] = fixture.NewFileInput(env.WriteFile("in.jsonl", lines.String()))
	env.Overrides["pipeline"] = object{"processors": []object{
		fixture.NewSleepProcessor("this.version == 0", "300ms"), // On several threads, this would reorder the messages.
		{"kyma_map": object{"mapping": "root = this"}},
	}}
	env.Overrides["output"] = object{"http_client": object{"url": server.URL, "timeout": "1m"}}
	env.StartPipeline().RequireSuccess()

	var actualVersions []int
	for range len(receivedVersions) {
		actualVersions = append(actualVersions, <-receivedVersions)
	}
	assert.Equal(t, expectedVersions, actualVersions)
}
