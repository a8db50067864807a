tests:
  - name: a delete becomes a tombstone that supersedes the dump's row
    input_batch:
      - json_content: {_id: 1}
        metadata: {database: shop, collection: orders, kyma_op: delete, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z"}
    output_batches:
      - - json_contains: {_kyma_pk: "1", _kyma_op: delete}
