# From the repository's root: docker build -f resources/deploy/Dockerfile -t kyma-connect .
FROM golang:1.27-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /src/bin/kyma-connect /usr/local/bin/
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["kyma-connect"]
CMD ["run", "/etc/kyma-connect/pipeline.yaml"]
