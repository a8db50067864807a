tests:
  - name: a line is an insert keyed by its _id, and a blank line is skipped
    input_batch:
      - content: '{"_id":1.0,"user":{"id":{"$numberLong":"9007199254740993"}}}'
      - content: ''
    output_batches:
      - - json_contains: { _kyma_pk: "1", _kyma_pk_type: number, _kyma_op: insert }
          content_matches: '"user.id":9007199254740993'

  - name: a line without an _id is an error
    input_batch:
      - content: '{"id":1}'
    output_batches:
      - - bloblang: error().contains("has no _id")
