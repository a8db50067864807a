package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"al.essio.dev/pkg/shellescape"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const probeKey = "doctor"

// CheckWarehouse checks that the warehouse is writable. It creates the warehouse if it does not exist.
func (r *Report) CheckWarehouse(ctx context.Context, config warehouse.Config) {
	err := probeWarehouse(ctx, config)
	switch {
	case err == nil:
		r.recordSuccess("warehouse", "%s is writable", config)
	case config.IsLocal() && config.Catalog == "":
		location := shellescape.Quote(config.Location)
		command := fmt.Sprintf(`sudo mkdir -p -- %[1]s && sudo chown -R "$(id -un)" -- %[1]s`, location)
		fix := newRemedy("Check the path and its free space. To make this user the owner of the directory:", command)
		r.recordFailure("warehouse", fix, "%v", err)
	default:
		fix := newRemedy("Check catalog and properties, " +
			"and that the credentials may list, read, write and delete under the location.")
		r.recordFailure("warehouse", fix, "%v", err)
	}
}

func probeWarehouse(ctx context.Context, config warehouse.Config) error {
	targetWarehouse, err := config.Create(ctx)
	if err != nil {
		return err
	}
	if _, err = targetWarehouse.StateStore().Put(ctx, probeKey, []byte("probe"), nil, true); err == nil {
		err = targetWarehouse.StateStore().Delete(ctx, probeKey)
	}
	if err = errors.Join(cmp.Or(err, targetWarehouse.CheckWriteAccess(ctx)), targetWarehouse.Close()); err != nil {
		return fmt.Errorf("cannot write to %s: %w", config, err)
	}
	return nil
}

// RecordTables prints the result of checking the tables. possibleErr is that of the tables that the pipeline may write.
func (r *Report) RecordTables(err, possibleErr error) {
	if err == nil && possibleErr != nil {
		fix := newRemedy("The config does not show whether the pipeline writes these tables. If it does, run fails.")
		r.recordWarning("tables", fix, "%v", possibleErr)
	} else {
		r.RecordResult("tables", "all that exist can be written", err)
	}
}

// RecordArchives prints err, the result of checking the archived histories, as a warning: no pipeline writes them.
func (r *Report) RecordArchives(err error) {
	if err != nil {
		r.recordWarning("archives", remedy{}, "%v", err)
	}
}

// CheckTempDirectory warns if no temporary file can be created. Only a large table needs one.
func (r *Report) CheckTempDirectory() {
	file, err := os.CreateTemp("", "kyma-trial-")
	if err == nil {
		err = errors.Join(file.Close(), os.Remove(file.Name()))
	}
	if err != nil {
		r.recordWarning("tmpdir", newRemedy("Set TMPDIR to a writable directory."),
			"run fails once the key index of a current-state table exceeds 3 MiB: %v", err)
	}
}
