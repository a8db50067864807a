tests:
  - name: an update retains its description, and its resume token is removed
    input_batch:
      - json_content: {_id: {_data: "8201"}, operationType: update, updateDescription: {updatedFields: {status: paid}}}
    output_batches:
      - - json_equals: {operationType: update, updateDescription: {updatedFields: {status: paid}}}
