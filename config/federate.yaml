# Joins the live orders collection with the replicated customers table, and prints a line for each country.
#
#   MONGO_URL=mongodb://localhost:27017 kyma-connect run config/federate.yaml
input:
  kyma_query:
    url: ${MONGO_URL:mongodb://localhost:27017}
    warehouse: ${WAREHOUSE:./warehouse}
    query: |
      SELECT c.country, count(*) AS orders, sum(o.total) AS total
      FROM live('${DATABASE:shop}.orders') AS o
      JOIN ${DATABASE:shop}.customers AS c ON c._kyma_pk = o.customer
      WHERE o.status = 'new'
      GROUP BY ALL
      ORDER BY ALL

pipeline:
  threads: 1 # more threads would print rows out of order
  processors:
    - mutation: root.documents_fetched = @pushdown_summary.map_each(scan -> scan.rows_returned).sum()

output:
  stdout: {}

http:
  enabled: false
