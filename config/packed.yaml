# Stores each complete document as Extended JSON in one column, and its _id in another.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/packed.yaml
#   kyma-connect query "SELECT document ->> 'status' FROM shop.orders"
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever}
    format: bson

pipeline:
  processors:
    - kyma_flatten:
        mode: packed

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
