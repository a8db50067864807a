# Loads a file with one JSON or Extended JSON document on each line, such as
# mongoexport writes. Each needs an _id. A later line supersedes an earlier one with the same _id.
#
#   FILE=resources/orders.jsonl TABLE=shop.orders kyma-connect run config/jsonl.yaml
input:
  batched:
    policy: { count: 5000, byte_size: 2000000, period: 100ms }
    child:
      file:
        paths: [ '${FILE:resources/orders.jsonl}' ]
        scanner:
          lines:
            max_buffer_size: 268435456 # the default rejects lines over 64 KiB

pipeline:
  processors:
    - kyma_flatten: {}
    - schema_evolve: {}

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}
    table: ${TABLE:files.imported}
    max_in_flight: 8 # limits the batches in memory

http:
  enabled: false
