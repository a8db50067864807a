tests:
  - name: a document becomes a flat row
    target_processors: /pipeline/processors/0 # schema_evolve would contact the catalog
    input_batch:
      - content: '{"_id":1,"user":{"id":42}}'
    output_batches:
      - - json_contains:
            _kyma_pk: "1"
            user.id: 42
