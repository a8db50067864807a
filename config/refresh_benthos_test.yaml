tests:
  - name: a small snapshot is typed immediately
    input_batch:
      - json_content: {_id: 1, customer: {id: 42}}
        metadata: {database: shop, collection: orders, kyma_op: insert, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z", kyma_snapshot_size: "1"}
    output_batches:
      - - json_contains: {_kyma_pk: "1", customer.id: 42}
