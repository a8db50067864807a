# Writes BSON batches to the tables, and also appends each change to a file as JSON.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/expand.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever}
    format: bson

pipeline:
  processors:
    - kyma_flatten: {}
    - schema_evolve:
        cache: state

output:
  broker:
    pattern: fan_out
    outputs:
      - kyma_extent:
          warehouse: ${WAREHOUSE:./warehouse}
      - file:
          path: ${FILE:./changes.jsonl}
        processors:
          - kyma_expand: {}
          - mapping: |
              root = {"collection": @collection, "op": @kyma_op, "key": @kyma_pk, "lsn": @kyma_lsn}
              root.document = if ["insert", "update"].contains(@kyma_op) { content().string() }

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}
