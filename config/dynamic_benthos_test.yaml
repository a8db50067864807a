# The tests use JSON messages, so that they can assert on rows.
tests:
  - name: a small snapshot is flattened and typed from its first row
    input_batch:
      - content: '{"_id":1,"user":{"id":42,"email":"a@b.com","addr":{"city":"Berlin"}},"total":{"$numberDecimal":"99.5"},"tags":["a","b"]}'
        metadata: &snapshot
          database: shop
          collection: orders
          kyma_op: insert
          kyma_pk: "1"
          kyma_pk_type: number
          kyma_lsn: "8201"
          kyma_event_at: "2026-01-01T00:00:00Z"
          kyma_snapshot_size: "1"
    output_batches:
      - - json_equals:
            _kyma_pk: "1"
            _kyma_pk_type: number
            _kyma_ns: shop.orders
            _kyma_op: insert
            _kyma_lsn: "8201"
            _kyma_event_at: { $date: "2026-01-01T00:00:00Z" }
            user.id: 42
            user.email: a@b.com
            user.addr: { city: Berlin }
            total: 99.5
            tags: [ a, b ]
            _kyma_dynamic: null
          bloblang: |
            @kyma_schema.parse_json().columns.map_each(c -> c.name + " " + c.type) == [
              "user.id int", "user.email string", "user.addr dynamic", "total real", "tags dynamic"]

  - name: a change of type demotes the field and loses nothing
    input_batches:
      - [ { content: '{"n":1}', metadata: *snapshot } ]
      - [ { content: '{"n":"many"}', metadata: *snapshot }, { content: '{"n":7}', metadata: *snapshot } ]
    output_batches:
      - - json_contains: { n: 1, _kyma_dynamic: null }
      - - json_contains: { _kyma_dynamic: { n: many } }
        - json_contains: { _kyma_dynamic: { n: 7 } }
