# Replicates every collection of the URL's database to a table in S3. The catalog and
# the checkpoint are in PostgreSQL, so the pipeline needs no persistent disk.
# Credentials come from the AWS default chain and PGPASSWORD. See docs/storage.md.
#
#   export WAREHOUSE=s3://BUCKET/PATH CATALOG=postgres://USER@HOST/DATABASE AWS_REGION=eu-west-1
#   kyma-connect run config/s3.yaml
#   kyma-connect query -c config/s3.yaml 'SELECT count(*) FROM shop.orders'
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
    warehouse: "${WAREHOUSE:}"
    catalog: "${CATALOG:}"
    properties:
      s3.endpoint: "${S3_ENDPOINT:}" # leave empty for Amazon S3
    commit_interval: 10s # each commit makes four billable uploads

cache_resources:
  - label: state
    kyma_state:
      warehouse: "${WAREHOUSE:}" # uses the catalog and properties of the output

http:
  enabled: false
