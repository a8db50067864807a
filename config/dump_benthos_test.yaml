# The tests use JSON messages, so that they can assert on rows.
tests:
  - name: a small dump is typed from its first row, and its truncate record is forwarded
    mocks:
      /cache_resources/0: { label: state, memory: {} }
    input_batches:
      - - content: '{"_id":"a","user":{"id":42},"placed":{"$date":"2026-01-01T09:00:00Z"}}'
          metadata:
            database: shop
            collection: orders
            kyma_op: insert
            kyma_pk: a
            kyma_pk_type: string
            kyma_lsn: 826955B90000000000-000000000001-0000000000
            kyma_event_at: "2026-01-01T00:00:00Z"
            kyma_snapshot_size: "1"
      - - content: '{}'
          metadata:
            database: shop
            collection: orders
            kyma_op: truncate
            kyma_lsn: 826955B90000000000-000000000001
            kyma_event_at: "2026-01-01T00:00:00Z"
    output_batches:
      - - json_contains: { _kyma_pk: a, user.id: 42, placed: { $date: "2026-01-01T09:00:00Z" }, _kyma_dynamic: null }
      - - json_contains: { _kyma_op: truncate, _kyma_ns: shop.orders }
