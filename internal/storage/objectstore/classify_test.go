package objectstore

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

func TestGetErrorClassForDiskAndPostgresErrors(t *testing.T) {
	newFileError := func(err error) error { return &fs.PathError{Op: "open", Path: "/x", Err: err} }
	for name, testCase := range map[string]struct {
		err      error
		expected errorClass
	}{
		"ENOSPC":              {newFileError(syscall.ENOSPC), classDiskFull},
		"EDQUOT":              {newFileError(syscall.EDQUOT), classDiskFull},
		"EIO":                 {newFileError(syscall.EIO), classTransient},
		"EROFS":               {newFileError(syscall.EROFS), classTransient},
		"EACCES":              {newFileError(syscall.EACCES), classDenied},
		"ENAMETOOLONG":        {newFileError(syscall.ENAMETOOLONG), classRejected},
		"EPERM from a socket": {newFileError(&net.OpError{Op: "dial", Err: syscall.EPERM}), classTransient},

		"invalid_password":          {&pgconn.PgError{Code: "28P01"}, classDenied},
		"insufficient_privilege":    {&pgconn.PgError{Code: "42501"}, classDenied},
		"undefined_table":           {&pgconn.PgError{Code: "42P01"}, classRejected},
		"invalid_catalog_name":      {&pgconn.PgError{Code: "3D000"}, classRejected},
		"disk_full":                 {&pgconn.PgError{Code: "53100"}, classDiskFull},
		"too_many_connections":      {&pgconn.PgError{Code: "53300"}, classTransient},
		"admin_shutdown":            {&pgconn.PgError{Code: "57P01"}, classTransient},
		"read_only_sql_transaction": {&pgconn.PgError{Code: "25006"}, classTransient},
		"serialization_failure":     {&pgconn.PgError{Code: "40001"}, classTransient},

		"unknown error": {errors.New("unknown"), classTransient},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, testCase.expected, getErrorClass(fmt.Errorf("wrapped: %w", testCase.err)))
		})
	}
}

func TestExpiredCredentialsArePermanentAfterRefreshTimeout(t *testing.T) {
	client := &Client{timeout: time.Minute}
	expiredErr := rest.ErrVendedCredentialsExpired
	assert.False(t, fatal.IsFatal(client.classifyError(expiredErr)))

	client.firstExpiredAt = time.Now().Add(-time.Hour)
	assert.True(t, fatal.IsFatal(client.classifyError(expiredErr)))

	client.lastExpiredAt = time.Now().Add(-time.Minute)
	assert.False(t, fatal.IsFatal(client.classifyError(expiredErr)),
		"the credentials were refreshed between the two errors")
}
