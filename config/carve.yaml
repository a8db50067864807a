# Stores each complete document in one column, and extracts three fields into typed columns.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/carve.yaml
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
    - schema_evolve:
        columns:
          status: string
          created_at: timestamp
          customer.id: long

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}
