# Takes a snapshot of a database, including views and time series, and exits. The server
# can be standalone. Each run is a full refresh, which also applies deletes.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/refresh.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    snapshot: only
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
