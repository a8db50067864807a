package loopback

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func reserveAddress(t *testing.T) string {
	t.Helper()
	reservation, err := ReservePort()
	require.NoError(t, err)
	t.Cleanup(reservation.Release)
	return reservation.Address
}

func TestServerRestartsOnReservedPort(t *testing.T) {
	address := reserveAddress(t)
	for range 2 {
		_, err := net.Dial("tcp", address)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		connection, err := net.Dial("tcp", address)
		require.NoError(t, err)
		require.NoError(t, connection.Close())
		require.NoError(t, listener.Close())
	}
}

// With Linux's default port range, over 10 of the listeners would get one of these ports if they were not reserved.
func TestReservedPortIsNotAssignedToListener(t *testing.T) {
	isReserved := map[string]bool{}
	for range 200 {
		isReserved[reserveAddress(t)] = true
	}
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		require.False(t, isReserved[listener.Addr().String()], listener.Addr())
	}
}
