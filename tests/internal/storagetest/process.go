// Package storagetest starts temporary object stores and catalogs on the loopback interface, and proxies that inject
// faults. It needs weed and pg_ctl on PATH.
package storagetest

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kyma-connect/kyma-connect/tests/internal/loopback"
)

const startTimeout = 2 * time.Minute

// serverProcess is a server process, and the directory that contains its data and its log.
type serverProcess struct {
	directory    string
	cmd          *exec.Cmd
	exited       chan struct{}
	reservations []*loopback.Reservation
}

// startAndWait returns once checkReady returns nil.
func (p *serverProcess) startAndWait(cmd *exec.Cmd, checkReady func() error) error {
	logFile, err := os.Create(filepath.Join(p.directory, "log"))
	if err != nil {
		return err
	}
	defer logFile.Close()
	cmd.Dir = p.directory
	cmd.Stdout, cmd.Stderr = logFile, logFile
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd = cmd
	p.exited = exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for deadline := time.After(startTimeout); ; {
		if err = checkReady(); err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		p.stopWithSignal(os.Kill)
		logContent, _ := os.ReadFile(logFile.Name())
		return fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, logContent[max(0, len(logContent)-2000):])
	}
}

// stopWithSignal sends signal to the server, waits for it to exit, and releases its ports.
func (p *serverProcess) stopWithSignal(signal os.Signal) {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(signal)
		<-p.exited
	}
	for _, reservation := range p.reservations {
		reservation.Release()
	}
}

// reservePorts returns count distinct ports, which the kernel assigns to no other socket until the server stops.
func (p *serverProcess) reservePorts(count int) (ports []int, _ error) {
	for range count {
		reservation, err := loopback.ReservePort()
		if err != nil {
			return nil, err
		}
		p.reservations = append(p.reservations, reservation)
		ports = append(ports, int(netip.MustParseAddrPort(reservation.Address).Port()))
	}
	return ports, nil
}

func formatLoopbackAddress(port int) string { return fmt.Sprint("127.0.0.1:", port) }
