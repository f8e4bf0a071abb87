# The worker for an external Temporal. It leaves the embedded engine out.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -tags noengine -trimpath -ldflags='-s -w' -o /holdfast ./cmd/holdfast

FROM debian:12-slim
# For seeding, add guestfish and linux-image-cloud-amd64.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl openssh-client \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 10001 --create-home --home-dir /var/lib/holdfast-worker holdfast
COPY --from=build /holdfast /usr/bin/holdfast
USER holdfast
ENV HOLDFAST_STATE=/var/lib/holdfast-worker
HEALTHCHECK --interval=10s --timeout=3s CMD ["curl", "-fsS", "http://127.0.0.1:9464/readyz"]
ENTRYPOINT ["holdfast", "worker", "--listen", ":9464"]
CMD ["-f", "/etc/holdfast/hosts.yaml"]
