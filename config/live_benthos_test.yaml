tests:
  - name: a nested field is a column
    input_batch:
      - content: '{"_id":1,"customer":{"name":"Ada"}}'
    output_batches:
      - - json_contains: { _kyma_pk: "1", customer.name: Ada }
