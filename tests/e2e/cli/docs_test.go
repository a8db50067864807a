package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

var (
	inlineCommandPattern  = regexp.MustCompile("`(kyma-connect|make) [^`\n]+`")
	quotedArgumentPattern = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	// ignoredCodePattern matches shell comments and the commands of other programs.
	ignoredCodePattern  = regexp.MustCompile(`(?m)(#|docker |kubectl ).*`)
	invocationPattern   = regexp.MustCompile("kyma-connect ([a-z]+)([^\n|&#)`]*)")
	flagPattern         = regexp.MustCompile(` (--?[a-z][a-z-]*)`)
	makeTargetPattern   = regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)")
	filePathPattern     = regexp.MustCompile(`\b(config|resources)/[\w./-]+\.\w+`)
	relativeLinkPattern = regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`)
)

// readDocPages returns the Markdown of the README and of each page in docs, by absolute path.
func readDocPages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(fixture.GetRepositoryPath("docs/*.md"))
	require.NoError(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, fixture.GetRepositoryPath("README.md")) {
		markdown, err := os.ReadFile(path)
		require.NoError(t, err)
		pages[path] = string(markdown)
	}
	return pages
}

func extractCodeBlocks(markdown, language string) (blocks []string) {
	blockPattern := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```")
	for _, match := range blockPattern.FindAllStringSubmatch(markdown, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestDocumentedYAMLPassesLint(t *testing.T) {
	env := fixture.New(t)
	args := []string{"lint", "--skip-env-var-check"}
	for path, markdown := range readDocPages(t) {
		for i, block := range extractCodeBlocks(markdown, "yaml") {
			args = append(args, env.WriteFile(fmt.Sprintf("%s-%d.yaml", filepath.Base(path), i+1), block))
		}
	}
	manifest, err := os.ReadFile(fixture.GetRepositoryPath("resources/deploy/kubernetes.yaml"))
	require.NoError(t, err)
	var configMap struct{ Data map[string]string }
	require.NoError(t, yaml.Unmarshal(manifest, &configMap))
	require.NotEmpty(t, configMap.Data["pipeline.yaml"])
	require.Greater(t, len(args), 10)
	args = append(args, env.WriteFile("kubernetes.yaml", configMap.Data["pipeline.yaml"]))
	env.StartCommand(args...).RequireSuccess()
}

func TestDocumentedCommandsAndLinksExist(t *testing.T) {
	env := fixture.New(t)
	var commands []struct {
		Path string
		Args []string
	}
	require.NoError(t, json.Unmarshal([]byte(env.StartCommand("--help-autocomplete").RequireSuccess()), &commands))
	flags := map[string][]string{}
	for _, command := range commands {
		flags[strings.TrimPrefix(command.Path, "kyma-connect_")] = append(command.Args, "--help")
	}
	makefile, err := os.ReadFile(fixture.GetRepositoryPath("Makefile"))
	require.NoError(t, err)
	for path, markdown := range readDocPages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			snippets := append(extractCodeBlocks(markdown, "sh"), inlineCommandPattern.FindAllString(markdown, -1)...)
			code := strings.ReplaceAll(strings.Join(snippets, "\n"), "\\\n", "")
			code = quotedArgumentPattern.ReplaceAllString(code, "")
			invocations := invocationPattern.FindAllStringSubmatch(ignoredCodePattern.ReplaceAllString(code, ""), -1)
			for _, invocation := range invocations {
				require.Contains(t, flags, invocation[1])
				for _, flag := range flagPattern.FindAllStringSubmatch(invocation[2], -1) {
					assert.Contains(t, flags[invocation[1]], flag[1], invocation[0])
				}
			}
			for _, target := range makeTargetPattern.FindAllStringSubmatch(code, -1) {
				assert.Contains(t, string(makefile), "\n"+target[1]+":")
			}
			for _, filePath := range filePathPattern.FindAllString(markdown, -1) {
				assert.FileExists(t, fixture.GetRepositoryPath(filePath))
			}
			for _, link := range relativeLinkPattern.FindAllStringSubmatch(markdown, -1) {
				target, err := os.ReadFile(filepath.Join(filepath.Dir(path), link[1]))
				if assert.NoError(t, err) && link[2] != "" {
					headingPattern := "(?im)^#+ `?" + strings.ReplaceAll(link[2][1:], "-", "[^a-z0-9\n]+")
					assert.Regexp(t, headingPattern, string(target), link[0])
				}
			}
		})
	}
}

// The README's commands run in an empty directory. Only the URL, the database name and mongo_cdc.until are changed.
func TestREADMEQuickStartCommands(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("orders", `{"_id": 1, "status": "paid"}`, `{"_id": 2, "status": "paid"}`)
	var script string
	for _, block := range extractCodeBlocks(readDocPages(t)[fixture.GetRepositoryPath("README.md")], "sh") {
		if strings.HasPrefix(block, "kyma-connect ") {
			script += block
		}
	}
	script = strings.NewReplacer(
		"mongodb://localhost:27017/shop", env.URL(), "shop.", env.DatabaseName+".",
		"kyma-connect run", "kyma-connect run --set input.mongo_cdc.until=caught_up",
	).Replace(script)
	assert.Regexp(t, `paid\W+2`, env.StartScript(script).RequireSuccess())
}
