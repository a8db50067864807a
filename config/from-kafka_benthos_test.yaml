# A record's headers are its message's metadata.
tests:
  - name: a change retains its MongoDB LSN
    input_batch:
      - content: '{"_id":{"$numberInt":"1"},"total":{"$numberDouble":"99.5"}}'
        metadata:
          database: shop
          collection: orders
          kyma_op: insert
          kyma_pk: "1"
          kyma_pk_type: number
          kyma_lsn: "8201"
          kyma_event_at: "2026-01-01T00:00:00Z"
          kyma_snapshot_size: "1"
    output_batches:
      - - json_contains: { _kyma_pk: "1", _kyma_ns: shop.orders, _kyma_lsn: "8201", total: 99.5 }

  - name: a delete needs no value
    input_batch:
      - content: ""
        metadata: { database: shop, collection: orders, kyma_op: delete, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8202", kyma_event_at: "2026-01-01T00:00:00Z" }
    output_batches:
      - - json_contains: { _kyma_pk: "1", _kyma_op: delete }

  - name: plain JSON is an insert
    input_batch:
      - content: '{"_id":"a"}'
    output_batches:
      - - json_contains: { _kyma_pk: a, _kyma_op: insert }
