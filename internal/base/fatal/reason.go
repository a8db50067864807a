package fatal

// Reason is a stable error code that operators can search for. docs/troubleshooting.md explains each code.
type Reason string

// The error codes that any component can return.
const (
	AuthFailed        Reason = "auth_failed"
	BadConfig         Reason = "bad_config"
	CheckpointCorrupt Reason = "checkpoint_corrupt"
	CheckpointUnsaved Reason = "checkpoint_unsaved"
	Fenced            Reason = "fenced"
	InputFailed       Reason = "input_failed"
	MessageErrored    Reason = "message_errored"
	TLSFailed         Reason = "tls_failed"
)

// The error codes of MongoDB sources.
const (
	NotReplicaSet      Reason = "not_replica_set"
	PoolExhausted      Reason = "pool_exhausted"
	PostImageMissing   Reason = "post_image_missing"
	ResumeTokenInvalid Reason = "resume_token_invalid"
	SourceChanged      Reason = "source_changed"
	SourceUnreachable  Reason = "source_unreachable"
	SourceUnsupported  Reason = "source_unsupported"
	// SourceFailed is a server error that is not known to be transient, and has no more specific code.
	SourceFailed Reason = "source_failed"
)

// The error codes of Kafka.
const (
	BrokerRejected   Reason = "broker_rejected"
	MessageTooLarge  Reason = "message_too_large"
	OffsetOutOfRange Reason = "offset_out_of_range"
)

// The error codes of storage.
const (
	CatalogCorrupt    Reason = "catalog_corrupt"
	StorageDenied     Reason = "storage_denied"
	StorageRejected   Reason = "storage_rejected"
	TableFilesMissing Reason = "table_files_missing"
	TableIncompatible Reason = "table_incompatible"
	TableRowsLost     Reason = "table_rows_lost"
)
