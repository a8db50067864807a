# Writes every change in the URL's database to one Kafka topic.
#
#   MONGO_URL=mongodb://localhost:27017/shop KAFKA=localhost:9092 kyma-connect run config/to-kafka.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    checkpoint_key: to-kafka
    until: ${UNTIL:forever}
    format: bson

pipeline:
  threads: 1 # more threads could reorder a key's changes
  processors:
    # Metadata becomes headers.
    - mapping: meta origin = "${ORIGIN:mongodb}"

output:
  kafka:
    addresses: [ "${KAFKA:localhost:9092}" ]
    topic: ${TOPIC:mongo.changes}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
