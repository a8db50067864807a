# Configures only a source, for live queries on MongoDB.
# No warehouse is opened or created.
#
#   MONGO_URL=mongodb://localhost:27017 kyma-connect query -c config/live.yaml \
#     "SELECT status, count(*) FROM live('shop.orders') GROUP BY ALL"
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017}
    exclude_fields: [customer.email] # removed on the server
    checkpoint_cache: unused # required by lint, but not used by query

pipeline:
  processors:
    - kyma_flatten: # optional: sets the columns, as for a replicated table
        flatten_depth: 2
