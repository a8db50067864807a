package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"
)

// runWithArguments parses args with the flags of command, and calls action in place of the command's own action.
func runWithArguments(command *cli.Command, args []string, action func(*cli.Context, []string) error) error {
	command.Flags = append(command.Flags, newParserFlags()...)
	command.Action = wrapAction(action)
	app := &cli.App{Commands: []*cli.Command{command}, Writer: io.Discard, ErrWriter: io.Discard}
	return app.Run(append([]string{"kyma-connect", command.Name}, args...))
}

func TestFlagsCanFollowPositionalArguments(t *testing.T) {
	args := []string{"shop.orders", "--purge", "--keep", "30d", "crm.users", "-c=a.yaml"}
	err := runWithArguments(newCompactCommand(), args, func(cliContext *cli.Context, tables []string) error {
		assert.Equal(t, []string{"shop.orders", "crm.users"}, tables)
		assert.True(t, cliContext.Bool("purge"))
		assert.Equal(t, "30d", cliContext.String("keep"))
		assert.Equal(t, "a.yaml", getConfigFlag(cliContext))
		return nil
	})
	require.NoError(t, err)
}

func TestInvalidCompactFlagsAreRejected(t *testing.T) {
	for _, testCase := range []struct{ name, commandLine, expectedError string }{
		{"unknown trailing flag", "a.b --purgee", `compact has no flag "purgee"`},
		{"trailing flag without a value", "a.b --keep", "the flag --keep needs a value"},
		{"keep without purge", "--keep 30d", "--keep needs --purge"},
		{"empty keep", "--purge --keep=", "--keep is empty"},
		{"malformed keep", "--purge --keep soon", "--keep: "},
		{"grace with purge", "--purge --grace 1h", "takes no --grace"},
		{"accept-row-loss without a table", "--accept-row-loss", "needs a TABLE"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			err := runWithArguments(newCompactCommand(), strings.Fields(testCase.commandLine), runCompact)
			assert.ErrorContains(t, err, testCase.expectedError)
		})
	}
}

func TestRunArgumentsRepeatTheConfigFlags(t *testing.T) {
	args := []string{"-c", "a.yaml", "-r", "b.yaml", "-s", "c=1"}
	var runArguments []string
	require.NoError(t, runWithArguments(newResyncCommand(), args, func(cliContext *cli.Context, _ []string) error {
		runArguments = buildRunArguments(cliContext)
		return nil
	}))
	assert.Equal(t, []string{"kyma-connect", "run", "--resources", "b.yaml", "--set", "c=1", "a.yaml"}, runArguments)
}

func TestUnknownCommandGetsASuggestion(t *testing.T) {
	require.NoError(t, rejectUnknownCommand([]string{"status"}))
	require.NoError(t, rejectUnknownCommand([]string{"-c", "a.yaml"}))
	require.ErrorContains(t, rejectUnknownCommand([]string{"stauts"}), "Did you mean status?")
	assert.ErrorContains(t, rejectUnknownCommand([]string{"a.yaml"}), "Did you mean run a.yaml?")
}
