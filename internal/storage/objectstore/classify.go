package objectstore

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// UnsupportedVersionRemedy is the remedy for a table whose Iceberg format version is too high.
const UnsupportedVersionRemedy = "Iceberg cannot downgrade a table: set table on kyma_extent to a new name and run " +
	"kyma-connect resync, or upgrade kyma-connect."

// errorClass is the classification of an error from a store or a catalog.
type errorClass int

const (
	// classTransient is the class of every error that is not known to be permanent.
	classTransient errorClass = iota
	// classDiskFull is transient.
	classDiskFull
	// classExpired is transient while the credentials may still be refreshed. See Client.classifyError.
	classExpired
	classDenied
	classRejected
	classCorrupt
	classUntrusted
	classUnsupportedVersion
	classInvalidMetadata
)

// getErrorClass classifies the errors of the local disk, SQLite, PostgreSQL, REST, Glue, S3, GCS and Azure.
func getErrorClass(err error) errorClass {
	if postgresErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return getPostgresClass(postgresErr.Code)
	}
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return getSQLiteClass(sqliteErr.Code())
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return classUntrusted
	}
	// A firewall can fail a connection with EPERM, so only the errno of a file operation is classified.
	var errno syscall.Errno
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		errno, _ = pathErr.Err.(syscall.Errno) //nolint:errorlint // A wrapped errno is from the network
	}
	switch {
	case isAnyError(err, syscall.ENOSPC, syscall.EDQUOT):
		return classDiskFull
	case errno == syscall.EACCES, errno == syscall.EPERM:
		return classDenied
	case errno == syscall.ENAMETOOLONG:
		return classRejected
	case errors.Is(err, table.ErrInvalidMetadataFormatVersion):
		return classUnsupportedVersion
	case errors.Is(err, table.ErrInvalidMetadata):
		return classInvalidMetadata
	case errors.Is(err, rest.ErrVendedCredentialsExpired):
		return classExpired
	case isAnyError(err, catalog.ErrNoSuchTable, catalog.ErrNoSuchNamespace, catalog.ErrNoSuchView):
		return classTransient // The caller handles these errors.
	}
	return getResponseClass(getErrorResponse(err))
}

func isAnyError(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func getResponseClass(response errorResponse) errorClass {
	const statusAuthenticationTimeout = 419 // The Iceberg REST specification defines this status.
	switch response.code {
	case "ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "RequestExpired", "RequestTimeTooSkewed",
		"InvalidSignatureException", "AuthenticationFailed", "BadRequest":
		// Azure reports an expired SAS token as AuthenticationFailed. The response to an S3 HEAD request has no body,
		// so the SDK reports ExpiredToken as BadRequest.
		return classExpired
	case "AccessDeniedException", "UnrecognizedClientException", "InvalidToken",
		"invalid_client", "invalid_grant", "invalid_scope", "unauthorized_client":
		return classDenied
	case "NoSuchBucket", "ContainerNotFound", "FilesystemNotFound", "PermanentRedirect":
		return classRejected
	case "RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch", "InvalidPart", "QuotaExceeded",
		"Throttling", "ThrottlingException", "OperationTimeoutException", "InternalServiceException",
		"FederationSourceRetryableException", "ResourceNotReadyException", "IDPCommunicationError",
		"AlreadyExistsException", "ConcurrentModificationException", "EntityNotFoundException",
		"rateLimitExceeded", "userRateLimitExceeded", "quotaExceeded", "InvalidBlockList":
		// These are transient although their status is 400 or 403.
		return classTransient
	}
	switch response.status {
	case http.StatusUnauthorized, statusAuthenticationTimeout:
		return classExpired
	case http.StatusForbidden:
		return classDenied
	case http.StatusMovedPermanently, http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusNotImplemented:
		return classRejected
	}
	return classTransient
}

func getPostgresClass(sqlState string) errorClass {
	const (
		diskFull              = "53100"
		insufficientPrivilege = "42501"
		invalidAuthorization  = "28"
		featureNotSupported   = "0A"
		dataException         = "22"
		invalidCatalogName    = "3D"
		invalidSchemaName     = "3F"
		accessRuleViolation   = "42"
		programLimitExceeded  = "54"
		dataCorrupted         = "XX001"
		indexCorrupted        = "XX002"
	)
	hasAnyPrefix := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(sqlState, prefix) })
	}
	switch {
	case hasAnyPrefix(diskFull):
		return classDiskFull
	case hasAnyPrefix(insufficientPrivilege, invalidAuthorization):
		return classDenied
	case hasAnyPrefix(dataCorrupted, indexCorrupted):
		return classCorrupt
	case hasAnyPrefix(featureNotSupported, dataException, invalidCatalogName, invalidSchemaName, accessRuleViolation,
		programLimitExceeded):
		return classRejected
	}
	return classTransient
}

func getSQLiteClass(extendedCode int) errorClass {
	const primaryCodeMask = 0xff
	switch extendedCode {
	case sqlitelib.SQLITE_IOERR_SHMSIZE: // The index of the write-ahead log could not be allocated.
		return classDiskFull
	case sqlitelib.SQLITE_READONLY, sqlitelib.SQLITE_READONLY_DIRECTORY: // The connection stays read-only.
		return classDenied
	}
	switch extendedCode & primaryCodeMask {
	case sqlitelib.SQLITE_FULL:
		return classDiskFull
	case sqlitelib.SQLITE_PERM:
		return classDenied
	case sqlitelib.SQLITE_CORRUPT, sqlitelib.SQLITE_NOTADB:
		return classCorrupt
	case sqlitelib.SQLITE_ERROR, sqlitelib.SQLITE_TOOBIG:
		return classRejected
	}
	return classTransient
}

// wrapPermanent returns a fatal.Error if class is permanent, and otherwise err.
func wrapPermanent(class errorClass, err error) error {
	if fatal.IsFatal(err) {
		return err
	}
	switch class {
	case classDenied:
		return fatal.New(fatal.StorageDenied, err, "Check the credentials in catalog and properties, or the owner of "+
			"a local warehouse. They must allow listing, reading, writing and deleting the tables and their files.")
	case classRejected:
		return fatal.New(fatal.StorageRejected, err,
			"Check warehouse, catalog and properties against this response, and the server's log.")
	case classCorrupt:
		return fatal.New(fatal.CatalogCorrupt, err, "Restore the catalog's database from a backup.")
	case classUntrusted:
		return fatal.New(fatal.TLSFailed, err,
			"Check the address of the store or catalog, or set SSL_CERT_FILE to the certificate of its CA.")
	case classUnsupportedVersion:
		return fatal.New(fatal.TableIncompatible, err, UnsupportedVersionRemedy)
	case classInvalidMetadata:
		return fatal.New(fatal.TableIncompatible, err, "Restore the table's metadata file from a backup.")
	default:
		return err
	}
}

// classifyFileError returns a fatal.Error if err, from an operation on a local file, is permanent.
func classifyFileError(err error) error {
	if err == nil {
		return nil
	}
	return wrapPermanent(getErrorClass(err), err)
}

// ClassifyStartupError returns a fatal.Error if err reports expired credentials, and otherwise err. A refresh cannot
// help at startup, because the credentials have just been loaded.
func ClassifyStartupError(err error) error {
	if getErrorClass(err) == classExpired {
		return wrapPermanent(classDenied, err)
	}
	return err
}

// IsDiskFull reports whether err was caused by a full disk or an exceeded quota.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || getErrorClass(err) == classDiskFull
}

// IsDenied reports whether a store or a catalog denied access.
func IsDenied(err error) bool { return err != nil && getErrorClass(err) == classDenied }
