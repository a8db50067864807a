package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/cli/erase"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func newEraseCommand() *cli.Command {
	return &cli.Command{
		Name:      "erase",
		Usage:     "Permanently remove documents' earlier versions, or a field's values",
		ArgsUsage: "NAMESPACE",
		Description: `--id removes a document's superseded and deleted versions from both tables.
Delete the document in MongoDB first, and let the pipeline catch up. --field
removes a field's values from all versions, or from those of the given ids.

All other history stays. The files that had the data are deleted immediately, so
a running query may fail. It is safe to run while a pipeline is running.

  kyma-connect erase shop.customers --id 'ObjectId("65a1b2c3d4e5f60718293a4b")'
  kyma-connect erase shop.customers --ids-from ids.json --dry-run
  kyma-connect erase shop.orders --field customer.email`,
		Flags: append(newWarehouseFlags(),
			&cli.GenericFlag{
				Name: "id", Value: &repeatedFlagValue{},
				Usage: "select the document whose _id is `JSON`, in Extended JSON or shell syntax (repeatable)",
			},
			&cli.GenericFlag{
				Name: "ids-from", Value: &repeatedFlagValue{},
				Usage: "select the ids or documents in `FILE`, one on each line or in an array; - is stdin",
			},
			&cli.GenericFlag{
				Name: "field", Value: &repeatedFlagValue{},
				Usage: "remove the values at the dotted `PATH` instead of versions (repeatable)",
			},
			&cli.BoolFlag{Name: "dry-run", Usage: "print the planned changes without applying them"},
		),
		Action: wrapAction(runErase),
	}
}

func runErase(cliContext *cli.Context, args []string) error {
	request, err := parseEraseRequest(cliContext, args)
	if err != nil {
		return err
	}
	warehouseConfig, err := getWarehouseConfig(cliContext)
	if err != nil {
		return err
	}
	if err := addConfiguredInputs(cliContext, warehouseConfig, &request); err != nil {
		return err
	}
	store, err := warehouseConfig.OpenExisting(cliContext.Context, request.DryRun)
	if err != nil {
		return err
	}
	defer store.Close()
	fmt.Println("Warehouse:", warehouseConfig.Describe())
	return erase.Run(cliContext.Context, store, request)
}

func parseEraseRequest(cliContext *cli.Context, args []string) (erase.Request, error) {
	getValues := func(name string) []string { return *cliContext.Generic(name).(*repeatedFlagValue) }
	request := erase.Request{
		IDs: getValues("id"), Fields: getValues("field"), DryRun: cliContext.Bool("dry-run"), Output: os.Stdout,
	}
	if len(args) != 1 {
		return request, errors.New("erase takes one NAMESPACE, such as shop.customers. Repeat --id for each id")
	}
	request.Namespace = args[0]
	for _, name := range getValues("ids-from") {
		content, err := readFileOrStdin(name)
		if err != nil {
			return request, fmt.Errorf("--ids-from: %w", err)
		}
		request.IDFiles = append(request.IDFiles, erase.IDFile{Name: name, Content: content})
	}
	if len(request.IDs)+len(request.IDFiles)+len(request.Fields) == 0 {
		return request, errors.New("erase needs --id, --ids-from or --field. " +
			"To remove the history of every document, run kyma-connect compact --purge")
	}
	return request, nil
}

func readFileOrStdin(name string) ([]byte, error) {
	if name == "-" {
		return io.ReadAll(os.Stdin)
	}
	return os.ReadFile(name)
}

// addConfiguredInputs adds to request the inputs of the config, if there is one and it writes to target.
func addConfiguredInputs(cliContext *cli.Context, target warehouse.Config, request *erase.Request) error {
	config, err := loadPipelineConfig(cliContext)
	if err != nil {
		return nil //nolint:nilerr // getWarehouseConfig has rejected an invalid config that it needs.
	}
	outputWarehouses, _ := config.ListOutputWarehouses()
	for _, output := range outputWarehouses {
		if !output.HasSameLocation(target) {
			continue
		}
		for _, input := range config.UsedComponents().Filter(pipelineconfig.InputKind, "mongo_dump") {
			request.DumpExclusions = append(request.DumpExclusions, input.GetStrings("exclude_fields"))
		}
		request.Sources, err = config.ListSources()
		return err
	}
	return nil
}
