# Replicates with the classic mapping: arrays are JSON, a Decimal128 is a long or a double,
# and a type mismatch demotes its field to _kyma_dynamic.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/dynamic.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever}
    format: bson

pipeline:
  processors:
    - kyma_flatten:
        arrays: json
        decimal128_mode: auto
    - schema_evolve:
        cache: state
        on_conflict: demote

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
