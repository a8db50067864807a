tests:
  - name: equal ids of two collections stay two rows
    input_batch:
      - content: '{"_id":1,"total":1}'
        metadata:
          { database: shop, collection: orders_00, kyma_op: insert, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z", kyma_snapshot_size: "3" }
      - content: '{"_id":1,"total":2}'
        metadata:
          { database: shop, collection: orders_01, kyma_op: insert, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z", kyma_snapshot_size: "3" }
    output_batches:
      - - json_contains: { _kyma_ns: shop.orders_00, _kyma_pk: "1", total: 1 }
        - json_contains: { _kyma_ns: shop.orders_01, _kyma_pk: "1", total: 2 }
