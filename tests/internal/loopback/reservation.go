// Package loopback reserves TCP ports on 127.0.0.1 for servers that run in child processes.
package loopback

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

// Reservation is an address that rejects connections until a server listens on it.
//
// A port that is only known to be unused can be assigned to any other socket before the server binds it, or while the
// server restarts. A Reservation keeps a socket bound to the port, with SO_REUSEADDR and without listening. Linux then
// assigns the port to no other socket, but permits an explicit bind with SO_REUSEADDR, which Go, Java and mongod set on
// their listeners. Other systems reject that bind, so there the port is released immediately.
type Reservation struct {
	// Address is the host and the port.
	Address string
	socket  *os.File
}

// ReservePort reserves an unused port. The caller must keep the result reachable until it calls Release.
func ReservePort() (*Reservation, error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot create a socket: %w", err)
	}
	syscall.CloseOnExec(socket)
	reservation := &Reservation{socket: os.NewFile(uintptr(socket), "reserved port")}
	err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	if err == nil {
		err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	}
	var boundAddress syscall.Sockaddr
	if err == nil {
		boundAddress, err = syscall.Getsockname(socket)
	}
	if err != nil {
		reservation.Release()
		return nil, fmt.Errorf("cannot bind a port on 127.0.0.1: %w", err)
	}
	reservation.Address = fmt.Sprint("127.0.0.1:", boundAddress.(*syscall.SockaddrInet4).Port)
	if runtime.GOOS != "linux" {
		reservation.Release()
	}
	return reservation, nil
}

// Release ends the reservation. Later calls do nothing.
func (r *Reservation) Release() { _ = r.socket.Close() }
