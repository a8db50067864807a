tests:
  - name: the majority type is inferred, and no string is lost
    input_batch:
      - content: '{"n":"123","day":"2024-01-01","at":"2025-11-03T14:22:47-05:00[America/New_York]","phone":"+49301234","total":10.5}'
        metadata: &snapshot
          { database: shop, collection: orders, kyma_op: insert, kyma_pk: "1", kyma_pk_type: number, kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z", kyma_snapshot_size: "3" }
      - content: '{"n":"124","shipping":{"zip":"10115"},"total":"free"}'
        metadata: *snapshot
      - content: '{"n":"007"}'
        metadata: *snapshot
    output_batches:
      - - json_contains:
            n: 123
            day: "2024-01-01"
            at: { $date: "2025-11-03T19:22:47Z" }
            at%text: 2025-11-03T14:22:47-05:00[America/New_York]
            phone: "+49301234"
            total: { $numberDecimal: "10.5" }
            _kyma_dynamic: null
          bloblang: |
            @kyma_schema.parse_json().columns.map_each(c -> c.name + " " + c.type) == [
              "n long", "day date", "at timestamp", "phone string", "total decimal", "shipping.zip string", "at%text string"]
        - json_contains: { n: 124, shipping.zip: "10115", _kyma_dynamic: { total: free } }
        - json_contains: { _kyma_dynamic: { n: "007" } }
