# A cluster of three on one machine, to try it out. From this folder:
#
#   openssl rand -base64 32 >cluster-secret; openssl rand -base64 32 >token
#   chmod 644 cluster-secret token   # the containers' user reads them, so keep the folder private
#   docker compose up --build
x-member: &member
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 40s
  secrets: [cluster-secret, token]
  environment:
    TENURE_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret
    TENURE_TOKEN_FILE: /run/secrets/token
    TENURE_PEERS: a:2380,b:2380,c:2380
    TENURE_PEER_LISTEN: 0.0.0.0:2380
    TENURE_ETCD_LISTEN: 0.0.0.0:2379

services:
  a:
    <<: *member
    command: [serve, "--listen=:8080", --advertise=a, --allow-host=a]
    volumes: ["a:/data"]
    ports: ["127.0.0.1:8080:8080"]
  b:
    <<: *member
    command: [serve, "--listen=:8080", --advertise=b, --allow-host=b]
    volumes: ["b:/data"]
    ports: ["127.0.0.1:8081:8080"]
  c:
    <<: *member
    command: [serve, "--listen=:8080", --advertise=c, --allow-host=c]
    volumes: ["c:/data"]
    ports: ["127.0.0.1:8082:8080"]

volumes:
  a:
  b:
  c:

secrets:
  cluster-secret: {file: ./cluster-secret}
  token: {file: ./token}
