# From the repository's root: docker build -f deploy/Dockerfile -t tenure .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/tenure ./cmd/tenure && mkdir /out/data

# The program needs nothing but the roots that verify HTTPS. Its time zones are built in.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/tenure /usr/local/bin/tenure
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
VOLUME /data
# The profile goes under HOME, so that "docker exec NAME tenure …" gets in.
ENV HOME=/data
EXPOSE 8080 2379 2380
ENTRYPOINT ["/usr/local/bin/tenure"]
CMD ["serve", "--listen=:8080"]
