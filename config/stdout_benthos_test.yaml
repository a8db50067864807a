tests:
  - name: the email is masked, and a delete has no document
    input_batch:
      - content: '{"_id":1,"customer":{"name":"Ada","email":"ada@example.com"}}'
        metadata: &insert { database: shop, collection: orders, kyma_op: insert, kyma_pk: "1" }
      - content: '{"_id":1}'
        metadata: { database: shop, collection: orders, kyma_op: delete, kyma_pk: "1" }
    output_batches:
      - - json_equals:
            op: insert
            collection: shop.orders
            key: "1"
            document: { _id: 1, customer: { name: Ada, email: "***@example.com" } }
        - json_equals: { op: delete, collection: shop.orders, key: "1" }

  - name: an email that cannot be masked is an error, which stops the pipeline
    input_batch:
      - content: '{"_id":1,"customer":{"email":["ada@example.com"]}}'
        metadata: *insert
    output_batches:
      - - bloblang: errored()
