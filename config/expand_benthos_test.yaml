tests:
  - name: a change becomes a line, with its document's text unaltered
    target_processors: /output/broker/outputs/1/processors
    input_batch:
      - content: '{"_id":1,"total":10.0}'
        metadata:
          { database: shop, collection: orders, kyma_op: insert, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z" }
      - content: '{"_id":1}'
        metadata:
          { database: shop, collection: orders, kyma_op: delete, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z" }
    output_batches:
      - - json_equals: { collection: orders, op: insert, key: "1", lsn: "8201", document: '{"_id":1,"total":10.0}' }
        - json_equals: { collection: orders, op: delete, key: "1", lsn: "8201" }
