tests:
  - name: the email is masked, and other values keep their types
    target_processors: /pipeline/processors/0
    input_batch:
      - content: '{"_id":1,"total":10.0,"n":{"$numberLong":"1"},"note":"ring","customer":{"email":"ada@example.com"},"shipping":{"country":"DE"}}'
        metadata: &update
          { database: shop, collection: orders, kyma_op: update, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z" }
    output_batches:
      - - content_equals: '{"_id":1,"total":10.0,"n":{"$numberLong":"1"},"customer":{"email":"***@example.com"},"shipping":{"country":"DE"}}'

  - name: an order for another country becomes a tombstone
    target_processors: /pipeline/processors/0
    input_batch:
      - content: '{"_id":1,"shipping":{"country":"FR"}}'
        metadata: *update
    output_batches:
      - - content_equals: '{"_id":1}'
          metadata_equals: { kyma_op: delete }

  - name: an email that cannot be masked leaves a record with the error and no value
    input_batch:
      - content: '{"_id":1,"customer":{"email":4711},"shipping":{"country":"DE"}}'
        metadata: *update
    output_batches:
      - - bloblang: 'this.error.contains("line 3") && !content().contains("4711") && !error().contains("4711")'

  - name: another collection passes unchanged
    target_processors: /pipeline/processors/0
    input_batch:
      - content: '{"_id":1,"note":"ring"}'
        metadata:
          { database: shop, collection: users, kyma_op: update, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z" }
    output_batches:
      - - content_equals: '{"_id":1,"note":"ring"}'
