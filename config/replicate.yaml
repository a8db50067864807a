# Replicates every collection of the URL's database to a typed table.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/replicate.yaml
#   kyma-connect query 'SELECT count(*) FROM shop.orders'
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever} # caught_up exits once the backlog is committed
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
