tests:
  - name: pinned fields are extracted, and the document is unchanged
    input_batch:
      - content: '{"_id":1,"status":"paid","customer":{"id":42},"total":10.5}'
      - content: '{"_id":2,"customer":{"id":"guest"}}'
    output_batches:
      - - json_contains:
            document: { _id: 1, status: paid, customer: { id: 42 }, total: 10.5 }
            status: paid
            customer.id: 42
            _kyma_dynamic: null
          bloblang: '!this.exists("total")'
        - json_contains: { _kyma_dynamic: { customer.id: guest } }
