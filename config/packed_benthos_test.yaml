tests:
  - name: the document is stored in one column
    input_batch:
      - content: '{"_id":{"$oid":"6955b9005eed0a11ce000000"},"user":{"id":42},"at":{"$date":"2026-01-01T00:00:00Z"}}'
    output_batches:
      - - json_contains:
            _kyma_pk_type: objectId
            _id: 6955b9005eed0a11ce000000
            document:
              _id: { $oid: 6955b9005eed0a11ce000000 }
              user: { id: 42 }
              at: { $date: "2026-01-01T00:00:00Z" }
          bloblang: this.keys().filter(k -> !k.has_prefix("_kyma_")).sort() == ["_id", "document"]
