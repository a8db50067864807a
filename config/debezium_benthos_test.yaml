# The tests use JSON messages, so that they can assert on rows.
tests:
  - name: an envelope's document is read from legacy strict JSON
    environment: &json { FORMAT: json }
    input_batch:
      - json_content:
          op: c
          after: '{"_id": {"$numberLong": "7"},"at": {"$date": 1767225600000},"ratio": NaN}'
          source: &source { connector: mongodb, db: shop, collection: orders, ts_ms: 1767225601000, ord: 1 }
    output_batches:
      - - json_contains:
            _kyma_pk: "7"
            _kyma_ns: shop.orders
            _kyma_op: insert
            _kyma_event_at: { $date: "2026-01-01T00:00:01Z" }
            _kyma_dynamic: { at: { $date: "2026-01-01T00:00:00Z" }, ratio: { $numberDouble: NaN } }

  - name: a delete takes its id from the key, and its tombstone adds nothing
    environment: *json
    input_batch:
      - json_content: { schema: { type: struct }, payload: { op: d, before: null, after: null, source: *source } }
        metadata: &record { kafka_topic: dbz.shop.orders, kafka_key: '{"id":"7"}' }
      - content: ""
        metadata: *record
    output_batches:
      - - json_contains: { _kyma_pk: "7", _kyma_pk_type: number, _kyma_op: delete }

  - name: an update without its document is an error
    environment: *json
    input_batch:
      - json_content: { op: u, after: null, updateDescription: { updatedFields: '{"n": 1}' }, source: *source }
        metadata: *record
    output_batches:
      - - bloblang: error().contains("change_streams_update_full")

  - name: an unwrapped record takes its collection from the topic
    environment: *json
    input_batch:
      - json_content: { _id: 7, __v: 3, __deleted: false }
        metadata: { kafka_topic: dbz.shop.orders, kafka_key: '{"id":7}' }
      - content: ""
        metadata: { kafka_topic: dbz.shop.orders, kafka_key: '{"id":7}' }
    output_batches:
      - - json_contains: { _kyma_pk: "7", _kyma_ns: shop.orders, _kyma_op: insert, _kyma_dynamic: { __v: 3 } }
        - json_contains: { _kyma_pk: "7", _kyma_pk_type: number, _kyma_op: delete }
