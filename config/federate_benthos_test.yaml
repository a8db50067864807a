tests:
  - name: a row reports the number of documents that the source returned
    input_batch:
      - content: '{"country":"DE","orders":2,"total":30.5}'
        metadata:
          pushdown_summary: [{ table: shop.orders, rows_returned: 3 }]
    output_batches:
      - - json_equals: { country: DE, orders: 2, total: 30.5, documents_fetched: 3 }
