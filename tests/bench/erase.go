package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/kyma-connect/kyma-connect/tests/shop"
)

// erasedIDDivisor makes the list of ids a twentieth of the documents, which is 100,000 by default.
const erasedIDDivisor = 20

// benchmarkErase times the erase command at two sizes, to show how its time and memory scale.
func (b *bench) benchmarkErase() error {
	if err := b.timeErase(mediumDatabase, *largeDocumentCount/10); err != nil {
		return err
	}
	return b.timeErase(largeDatabase, *largeDocumentCount)
}

// timeErase updates random orders once, so that each of them has one version to erase.
func (b *bench) timeErase(database string, documentCount int) error {
	if err := b.resizeOrders(database, documentCount); err != nil {
		return err
	}
	directory := b.getTempPath(database)
	savedDirectory := directory + ".saved"
	idsPath := directory + ".json"
	numbers := b.shuffleOrderNumbers(database)[:max(documentCount/erasedIDDivisor, 1)]
	formatID := func(number int) string { return fmt.Sprintf("ObjectId(%q)\n", shop.ID(number).Hex()) }
	var idLines []byte
	for _, number := range numbers {
		idLines = append(idLines, formatID(number)...)
	}
	err := errors.Join(
		b.runReplicator(database, directory), b.updateOrders(b.ctx, database, numbers),
		b.runReplicator(database, directory), os.CopyFS(savedDirectory, os.DirFS(directory)),
		os.WriteFile(idsPath, idLines, 0o600))
	if err != nil {
		return err
	}
	rowCount := documentCount + len(numbers)
	countQuery := fmt.Sprintf(`SELECT count("customer.email") FROM %s.orders__changes`, database)
	newErasure := func(name string, expectedCount int, args ...string) program {
		var restoreErr error
		return program{
			name: name,
			newCommand: func(int) *exec.Cmd {
				restoreErr = errors.Join(os.RemoveAll(directory), os.CopyFS(directory, os.DirFS(savedDirectory)))
				return b.newKymaCommand(database, directory,
					append([]string{"erase", "-c", replicateConfig, database + ".orders"}, args...)...)
			},
			afterRun: func(int) error {
				return cmp.Or(restoreErr, b.checkCounts(directory, countQuery, expectedCount))
			},
		}
	}
	return b.comparePrograms(fmt.Sprintf("Erasing from %d documents", documentCount), documentCount,
		newErasure("one id", rowCount-1, "--id", formatID(numbers[0])),
		newErasure(fmt.Sprint(len(numbers), " ids"), documentCount, "--ids-from", idsPath),
		newErasure("a field of one id", rowCount-2, "--id", formatID(numbers[0]), "--field", "customer.email"),
		newErasure("a field of every row", 0, "--field", "customer.email"))
}
