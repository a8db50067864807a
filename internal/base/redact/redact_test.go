package redact

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzErrorOmitsDocumentValues(f *testing.F) {
	for _, template := range []string{
		"%s", "field `%s`", "field `this.%s`: x", "failed assignment (line 1): %s",
		"method %s", "cannot %s types string",
		"expected string value, got number from field `%s`", `{"%s"`,
	} {
		f.Add(template)
	}
	var executors []*bloblang.Executor
	for _, mapping := range []string{
		"root = throw(this.v)", "root = this.v.number()", "root = this.v.parse_json()", "root = this.v + 1",
		"root = this.v.ts_parse(\"2006\")", "root = this.v.abs()", "root = this.get(this.v).uppercase()",
		"if this.v { root = 1 }", "root = this.v.decode(\"hex\")", "root = json(this.v).keys()",
	} {
		executor, err := bloblang.Parse(mapping)
		require.NoError(f, err)
		executors = append(executors, executor)
	}
	f.Fuzz(func(t *testing.T, template string) {
		value := strings.ReplaceAll(template, "%s", "secret") + "secret"
		for _, executor := range executors {
			if _, err := executor.Query(map[string]any{"v": value}); err != nil {
				assert.NotContains(t, Error(err).Error(), "secret")
			}
		}
	})
}

func TestErrorPreservesCausesWithoutDocumentValues(t *testing.T) {
	safeErr := &SafeError{Err: errors.New("invalid JSON at byte 3")}
	assert.Same(t, safeErr, Error(fmt.Errorf("secret: %w", safeErr)))
	pathErr := &fs.PathError{Op: "write", Path: "secret", Err: syscall.ENOSPC}
	require.EqualError(t, Error(pathErr), "write: no space left on device")
	require.EqualError(t, Error(errors.New("secret")), Placeholder)
	require.NoError(t, Error(nil))
}
