# From the root of the repository:
#
#   docker build -f deploy/Dockerfile -t flightd .
#   docker run -p 8815:8815 -v flightd:/data -v /etc/flightd:/etc/flightd:ro --stop-timeout 30 flightd
#
# /etc/flightd holds cert.pem, key.pem and credentials, readable by user 65532.
# For a trial without them:
#
#   docker run -p 127.0.0.1:8815:8815 flightd serve --insecure

FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /flightd ./cmd/flightd && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /flightd /flightd
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV FLIGHTD_DATA=/data FLIGHTD_LISTEN=:8815 FLIGHTD_SERVER=127.0.0.1:8815
VOLUME /data
EXPOSE 8815
ENTRYPOINT ["/flightd"]
CMD ["serve", "--tls-cert=/etc/flightd/cert.pem", "--tls-key=/etc/flightd/key.pem", "--credentials-file=/etc/flightd/credentials"]
