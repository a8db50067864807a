tests:
  - name: a change keeps its document and its change metadata, and gets a header
    input_batch:
      - content: '{"_id":1,"total":99.5}'
        metadata: { database: shop, collection: orders, kyma_op: update, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201" }
    output_batches:
      - - content_equals: '{"_id":1,"total":99.5}'
          metadata_equals: { origin: mongodb, kyma_op: update, kyma_pk: "1", kyma_lsn: "8201" }
