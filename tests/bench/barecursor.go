package main

import (
	"os/exec"
	"strconv"
)

// newBareCursor returns a cursor program that reads documentCount results. A change stream starts at startPosition.
func (b *bench) newBareCursor(name, database, job string, documentCount int, startPosition streamPosition) program {
	return program{name: name, newCommand: func(int) *exec.Cmd {
		return b.newCommand(toolsDirectory+"cursor", job, b.server.URL(""), database, strconv.Itoa(documentCount),
			startPosition.token)
	}}
}

func (b *bench) newBareScan(database string, documentCount int) program {
	return b.newBareCursor("bare cursor", database, "scan", documentCount, streamPosition{})
}
