# Streams changes from the position at which a dump was started. Load that dump
# with config/dump.yaml and the same AS_OF, before or after running this config.
#
#   export AS_OF=$(kyma-connect position mongodb://localhost:27017/shop)
#   mongodump --uri mongodb://localhost:27017/shop --out dump
#   DUMP=dump kyma-connect run config/dump.yaml
#   kyma-connect run config/after-dump.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever} # caught_up exits once the backlog is committed
    snapshot: never
    start_at: "${AS_OF:}"
    format: bson

pipeline:
  processors:
    - kyma_flatten:
        flatten_depth: 2
    - schema_evolve:
        cache: state

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
